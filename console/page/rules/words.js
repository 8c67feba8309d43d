// Rules, their fields and their faults in plain words.

/** @import { Code, Diagnostic, Field, Kind, Rule } from "../types.js" */
import { pick, say, t } from "../language/index.js";
import {
  fieldsOf,
  hasEffect,
  isUnset,
  meaningOf,
  objectsIn,
  withDefaults,
} from "../state/tables.js";
import { h } from "../ui/dom.js";
import { badge, name } from "../ui/parts.js";
import { ABOUT } from "./kinds.js";

const ENTRIES_LISTED = 10;

/** @param {Kind} kind */
export function kindTitle(kind) {
  return pick(ABOUT[kind].title);
}

/** A rule, or an object within one, as its kind's table and words describe it. */
export class Described {
  /** @param {Kind} kind @param {Rule} object @param {string} [within] The field that holds it. */
  constructor(kind, object, within) {
    this.kind = kind;
    this.within = within;
    this.fields = fieldsOf(kind, within);
    this.values = withDefaults(this.fields, object);
  }

  /** @param {string} name */
  #field(name) {
    return this.fields.find((field) => field.name === name);
  }

  /** The words that fit a field as it stands in this object. @param {string} name */
  words(name) {
    const [field, value] = [this.#field(name), this.values[name]];
    if (!field) return {};
    const words = ABOUT[this.kind].fields[this.within ? `${this.within}.${name}` : name];
    const variant = codeOf(field, value)?.name ?? meaningOf(field, this.values)?.unit ?? value;
    return { ...words, ...words?.by?.[String(variant)] };
  }

  /** @param {string} name */
  label(name) {
    const { label } = this.words(name);
    return label ? pick(label) : name;
  }

  /** @param {string} name @param {Code} code */
  choice(name, code) {
    const words = this.words(name).choices?.[code.name];
    return words ? pick(words) : code.name;
  }

  /** A value that a field has or had. @param {string} name @param {unknown} value @returns {string} */
  text(name, value) {
    const field = this.#field(name);
    const code = codeOf(field, value);
    if (code) return this.choice(name, code);
    if (field?.type === "flag") return t(value ? "yes" : "no");
    if (isUnset(field, value)) return t("none");
    if (!(field && "fields" in field))
      return typeof value === "object" ? JSON.stringify(value) : String(value);
    const entries = objectsIn(value).map((object) => {
      const inner = new Described(this.kind, object, name);
      return Object.entries(object).map(
        ([key, one]) => `${inner.label(key)} ${inner.text(key, one)}`,
      );
    });
    return entries.map((parts) => parts.join(", ")).join("; ");
  }

  /** A field's part of the summary, if it has one. @param {string} name @returns {string} */
  clause(name) {
    const [field, value, { says }] = [this.#field(name), this.values[name], this.words(name)];
    if (!field || says === null || !hasEffect(field, this.values) || isUnset(field, value))
      return "";
    const [label, isDefault] = [this.label(name), value === field.default];
    if (!says && field.type === "object")
      return new Described(this.kind, Object(value), name).summary(", ");
    if (!says) return isDefault ? "" : `${label} ${this.text(name, value)}`;
    // A default such as 0, false or everyone adds nothing to a rule.
    if (isDefault && field.type !== "code" && !Number(value)) return "";
    const n = Array.isArray(value) ? value.length : value;
    const words = pick(says, { ...this.values, label, n, percent: 100 * Number(value) });
    if (!Array.isArray(value)) return words;
    const entries = objectsIn(value.slice(0, ENTRIES_LISTED)).map((entry) =>
      new Described(this.kind, entry, name).summary(", "),
    );
    return `${words}: ${entries.join("; ")}${value.length > ENTRIES_LISTED ? "; …" : ""}`;
  }

  /** All the clauses, in the order of the words. @param {string} between */
  summary(between) {
    const worded = this.within ? [] : Object.keys(ABOUT[this.kind].fields);
    const names = new Set([...worded, ...this.fields.map(({ name }) => name)]);
    return [...names]
      .map((name) => this.clause(name))
      .filter(Boolean)
      .join(between);
  }

  /** A fault with the labels of the forms in place of JSON's names. Quoted text stays. @param {Diagnostic} fault */
  inLabels(fault) {
    // A name such as `count` is also a word of the sentence, unless the fault lists it.
    const isName = (/** @type {string} */ word) =>
      /[a-z][A-Z]/.test(word) || Object(fault.params).fields?.includes(word);
    return say(fault).replace(/"[^"]*"|\w+/g, (word) => (isName(word) ? this.label(word) : word));
  }
}

/** @param {Field | undefined} field @param {unknown} value */
function codeOf(field, value) {
  return field?.type === "code" ? field.codes.find(({ code }) => code === value) : undefined;
}

/** What a rule does. @param {Kind} kind @param {Rule} rule */
export function summary(kind, rule) {
  return new Described(kind, rule).summary(" · ");
}

/** The name of what a rule is about, unless that is all inbound calls. @param {Rule} rule */
export function nameOf({ resource, apiName }) {
  const about = apiName ?? resource;
  return about === undefined ? null : String(about);
}

/** What a rule is about. @param {Rule} rule */
export function subject(rule) {
  const about = nameOf(rule);
  if (about === null) return h("span.name", {}, t("All inbound calls"));
  return h("span", {}, name(about), rule.regex === true && badge("plain", t("pattern")));
}

/** A fault as `rulecast check` words it or, given its kind, as the forms do. @param {Diagnostic} diagnostic @param {Kind} [kind] */
export function fault(diagnostic, kind) {
  const { position, rule, resource, field, within } = diagnostic;
  const places = [
    position &&
      t("line {line}, column {column}", { line: `${position.line}`, column: `${position.column}` }),
    rule && t("rule {rule}", { rule: `${rule}` }) + (resource ? ` (${resource})` : ""),
  ];
  const described = kind && new Described(kind, {}, within?.field);
  const label = field && (described?.label(field) ?? field);
  const message = described?.inLabels(diagnostic) ?? say(diagnostic);
  return [...places, `${label ?? ""} ${message}`.trim()].filter(Boolean).join(": ");
}
