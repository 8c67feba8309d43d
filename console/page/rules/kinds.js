// The five kinds of rule: their names, and the fields that their forms have.

/**
 * @import { Kind, Rule } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */

/**
 * @typedef {object} Field
 * @property {string} name Sentinel's.
 * @property {Phrase} label
 * @property {"text" | "number" | "limit" | "flag" | "items" | [code: number, Phrase][]} type
 *   A `limit` is a number that may be unset, which is stored as -1.
 * @property {Phrase} [hint]
 * @property {(rule: Rule) => boolean} [when] Whether it has an effect in this rule.
 */

/** @type {Kind[]} */
export const KINDS = ["flow", "degrade", "param-flow", "system", "authority"];

/** @param {Rule} rule */
export const byRate = (rule) => rule.grade === 1;
/** @param {Rule} rule */
export const warmsUp = (rule) => byRate(rule) && [1, 3].includes(Number(rule.controlBehavior));
/** @param {Rule} rule */
export const queues = (rule) => byRate(rule) && [2, 3].includes(Number(rule.controlBehavior));
/** @param {string} name @param {number} code @returns {(rule: Rule) => boolean} */
const is = (name, code) => (rule) => rule[name] === code;

/** @type {Field[]} */
const RESOURCE = [
  { name: "resource", label: "Resource", type: "text" },
  { name: "regex", label: "The name is a regular expression", type: "flag" },
];

/** @type {Field[]} */
const THRESHOLD = [
  {
    name: "grade",
    label: "Limit by",
    type: [
      [1, "Rate of calls"],
      [0, "Calls in progress"],
    ],
  },
  { name: "count", label: "Threshold", type: "number", hint: "For each instance" },
];

/** @type {Field} */
const WAIT = {
  name: "maxQueueingTimeMs",
  label: "Longest wait (ms)",
  type: "number",
  when: queues,
};

/** @type {Field[]} */
const FLOW = [
  ...RESOURCE,
  ...THRESHOLD,
  {
    name: "limitApp",
    label: "Caller",
    type: "text",
    hint: "default is everyone; other is each caller that no rule names",
  },
  {
    name: "strategy",
    label: "Count the calls",
    type: [
      [0, "Of this resource"],
      [1, "Of a related resource"],
      [2, "Through one entrance"],
    ],
  },
  { name: "refResource", label: "Related resource", type: "text", when: is("strategy", 1) },
  { name: "refResource", label: "Entrance (context)", type: "text", when: is("strategy", 2) },
  {
    name: "controlBehavior",
    label: "Over the limit",
    type: [
      [0, "Reject"],
      [1, "Reject, with warm-up"],
      [2, "Queue"],
      [3, "Queue, with warm-up"],
    ],
    when: byRate,
  },
  { name: "warmUpPeriodSec", label: "Warm-up (s)", type: "number", when: warmsUp },
  WAIT,
];

/** @type {Field[]} */
const DEGRADE = [
  ...RESOURCE,
  {
    name: "grade",
    label: "Open on",
    type: [
      [0, "Share of slow calls"],
      [1, "Share of errors"],
      [2, "Number of errors"],
    ],
  },
  { name: "count", label: "Slow is over (ms)", type: "number", when: is("grade", 0) },
  {
    name: "count",
    label: "Share of errors",
    type: "number",
    hint: "From 0 to 1",
    when: is("grade", 1),
  },
  { name: "count", label: "Number of errors", type: "number", when: is("grade", 2) },
  {
    name: "slowRatioThreshold",
    label: "Share of slow calls",
    type: "number",
    hint: "From 0 to 1",
    when: is("grade", 0),
  },
  { name: "timeWindow", label: "Stay open for (s)", type: "number" },
  { name: "minRequestAmount", label: "Fewest calls to judge by", type: "number" },
  { name: "statIntervalMs", label: "Counted over (ms)", type: "number" },
];

/** @type {Field[]} */
const PARAM_FLOW = [
  ...RESOURCE,
  ...THRESHOLD,
  { name: "paramIdx", label: "Argument", type: "number", hint: "0 is the first, and -1 the last" },
  { name: "durationInSec", label: "Counted over (s)", type: "number", when: byRate },
  {
    name: "controlBehavior",
    label: "Over the limit",
    type: [
      [0, "Reject"],
      [2, "Queue"],
    ],
    when: byRate,
  },
  {
    name: "burstCount",
    label: "Extra calls in a burst",
    type: "number",
    when: (rule) => byRate(rule) && !queues(rule),
  },
  WAIT,
  { name: "paramFlowItemList", label: "Values with their own threshold", type: "items" },
];

/** @type {Field[]} */
const SYSTEM = [
  { name: "qps", label: "Inbound calls a second", type: "limit" },
  { name: "maxThread", label: "Inbound calls in progress", type: "limit" },
  { name: "avgRt", label: "Mean response time (ms)", type: "limit" },
  { name: "highestSystemLoad", label: "Load average", type: "limit" },
  { name: "highestCpuUsage", label: "CPU usage", type: "limit", hint: "From 0 to 1" },
];

/** @type {Field[]} */
const AUTHORITY = [
  ...RESOURCE,
  {
    name: "strategy",
    label: "List",
    type: [
      [0, "Allow only these callers"],
      [1, "Deny these callers"],
    ],
  },
  { name: "limitApp", label: "Callers", type: "text", hint: "Separated by commas" },
];

/** @type {Record<Kind, {title: Phrase, purpose: Phrase, fields: Field[], fresh: Rule}>} */
export const ABOUT = {
  flow: {
    title: "Flow",
    purpose: "A flow rule limits how fast, or how many at once, calls of a resource may come.",
    fields: FLOW,
    fresh: {
      limitApp: "default",
      grade: 1,
      strategy: 0,
      controlBehavior: 0,
      warmUpPeriodSec: 10,
      maxQueueingTimeMs: 500,
    },
  },
  degrade: {
    title: "Circuit breakers",
    purpose:
      "A circuit breaker stops the calls of a resource for a while when they fail or slow down.",
    fields: DEGRADE,
    fresh: {
      grade: 0,
      slowRatioThreshold: 0.5,
      timeWindow: 10,
      minRequestAmount: 5,
      statIntervalMs: 1000,
    },
  },
  "param-flow": {
    title: "Hot parameters",
    purpose: "A hot-parameter rule limits each value of an argument, such as each user, by itself.",
    fields: PARAM_FLOW,
    fresh: {
      paramIdx: 0,
      grade: 1,
      durationInSec: 1,
      controlBehavior: 0,
      burstCount: 0,
      maxQueueingTimeMs: 500,
    },
  },
  system: {
    title: "System",
    purpose: "A system rule limits all the inbound calls of an instance together.",
    fields: SYSTEM,
    fresh: {},
  },
  authority: {
    title: "Authority",
    purpose: "An authority rule says which callers may use a resource.",
    fields: AUTHORITY,
    fresh: { strategy: 0 },
  },
};

/** The fields that have an effect in a rule. @param {Kind} kind @param {Rule} rule */
export function fieldsOf(kind, rule) {
  return ABOUT[kind].fields.filter((field) => field.when?.(rule) ?? true);
}

/** A hot-parameter rule's values with their own threshold. @param {unknown} list @returns {Rule[]} */
export function itemsOf(list) {
  return Array.isArray(list) ? list : [];
}
