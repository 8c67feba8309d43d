// Rules, their fields and their faults in plain words.

/** @import { Diagnostic, Kind, Rule } from "../types.js" */
import { fromServer, t } from "../language/index.js";
import { h } from "../ui/dom.js";
import { badge, name } from "../ui/parts.js";
import { ABOUT, byRate, fieldsOf, itemsOf, queues, warmsUp } from "./kinds.js";

/** @type {Record<Kind, (rule: Rule) => (string | false)[]>} */
const CLAUSES = {
  flow: (rule) => [
    byRate(rule)
      ? t("{n} call a second|{n} calls a second", { n: rule.count })
      : t("{n} call at once|{n} calls at once", { n: rule.count }),
    rule.limitApp === "other" && t("for each other caller"),
    !["default", "other"].includes(String(rule.limitApp)) && t("from {limitApp}", rule),
    rule.strategy === 1 && t("counting the calls of {refResource}", rule),
    rule.strategy === 2 && t("through {refResource}", rule),
    warmsUp(rule) && t("warms up over {warmUpPeriodSec} s", rule),
    queues(rule) && t("queues for up to {maxQueueingTimeMs} ms", rule),
  ],
  degrade: (rule) => [
    rule.grade === 0 &&
      t("Opens when over {percent}% of calls take over {count} ms", {
        ...rule,
        percent: 100 * Number(rule.slowRatioThreshold),
      }),
    rule.grade === 1 &&
      t("Opens when over {percent}% of calls fail", { percent: 100 * Number(rule.count) }),
    rule.grade === 2 && t("Opens when over {count} calls fail", rule),
    t("of at least {minRequestAmount} in {statIntervalMs} ms", rule),
    t("stays open for {timeWindow} s", rule),
  ],
  "param-flow": (rule) => {
    const exceptions = itemsOf(rule.paramFlowItemList).length;
    return [
      byRate(rule)
        ? t("{n} call in {durationInSec} s|{n} calls in {durationInSec} s", {
            ...rule,
            n: rule.count,
          })
        : t("{n} call at once|{n} calls at once", { n: rule.count }),
      t("for each value of argument {paramIdx}", rule),
      Number(rule.burstCount) > 0 && t("{burstCount} more in a burst", rule),
      queues(rule) && t("queues for up to {maxQueueingTimeMs} ms", rule),
      exceptions > 0 && t("{n} exception|{n} exceptions", { n: exceptions }),
    ];
  },
  system: (rule) =>
    ABOUT.system.fields.map(
      ({ name, label }) => Number(rule[name]) >= 0 && `${t(label)} ≤ ${rule[name]}`,
    ),
  authority: (rule) => {
    const callers = String(rule.limitApp).replaceAll(",", ", ");
    return [t(rule.strategy === 0 ? "Allows only {callers}" : "Denies {callers}", { callers })];
  },
};

/** What a rule does. @param {Kind} kind @param {Rule} rule */
export function summary(kind, rule) {
  const clauses = [...CLAUSES[kind](rule), rule.clusterMode === true && t("cluster mode")];
  return clauses.filter(Boolean).join(" · ");
}

/** What a rule is about. @param {Rule} rule */
export function subject(rule) {
  if (rule.resource === undefined) return h("span.name", {}, t("All inbound calls"));
  return h("span", {}, name(rule.resource), rule.regex === true && badge("plain", t("pattern")));
}

/** @param {Kind} kind @param {Rule} rule @param {string} name */
function fieldNamed(kind, rule, name) {
  return [...fieldsOf(kind, rule), ...ABOUT[kind].fields].find((field) => field.name === name);
}

/** @param {Kind} kind @param {Rule} rule @param {string} name @param {string} [within] */
export function fieldLabel(kind, rule, name, within) {
  const field = !within && fieldNamed(kind, rule, name);
  return field ? t(field.label) : name;
}

/** @param {Kind} kind @param {Rule} rule @param {string} name @param {unknown} value @param {string} [within] */
export function fieldValue(kind, rule, name, value, within) {
  const type = within ? undefined : fieldNamed(kind, rule, name)?.type;
  const words = Array.isArray(type) && type.find(([code]) => code === value)?.[1];
  if (words) return t(words);
  if (type === "flag") return t(value ? "yes" : "no");
  if (value === null || (type === "limit" && value === -1)) return t("none");
  if (type !== "items") return typeof value === "object" ? JSON.stringify(value) : String(value);
  /** @param {Rule} item */
  const item = ({ object, classType, count }) =>
    `${object}${classType ? ` (${classType})` : ""}: ${count}`;
  return itemsOf(value).map(item).join(", ") || t("none");
}

/** A fault as `rulecast check` words it. @param {Diagnostic} diagnostic */
export function fault({ position, rule, resource, field, message }) {
  const places = [
    position &&
      t("line {line}, column {column}", { line: `${position.line}`, column: `${position.column}` }),
    rule && t("rule {rule}", { rule: `${rule}` }) + (resource ? ` (${resource})` : ""),
  ];
  return [...places, `${field ?? ""} ${fromServer(message)}`.trim()].filter(Boolean).join(": ");
}
