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

  /** A field's part of the summary, if it has one. @param {string} name */
  clause(name) {
    const [field, value, { says }] = [this.#field(name), this.values[name], this.words(name)];
    if (!field || says === null || !hasEffect(field, this.values) || isUnset(field, value))
      return "";
    const [label, isDefault] = [this.label(name), value === field.default];
    if (!says) return isDefault ? "" : `${label} ${this.text(name, value)}`;
    // A default such as 0, false or everyone adds nothing to a rule.
    if (isDefault && field.type !== "code" && !Number(value)) return "";
    const n = Array.isArray(value) ? value.length : value;
    return pick(says, { ...this.values, label, n, percent: 100 * Number(value) });
  }
}

/** @param {Field | undefined} field @param {unknown} value */
function codeOf(field, value) {
  return field?.type === "code" ? field.codes.find(({ code }) => code === value) : undefined;
}

/** What a rule does. @param {Kind} kind @param {Rule} rule */
export function summary(kind, rule) {
  const described = new Described(kind, rule);
  const names = [...Object.keys(ABOUT[kind].fields), ...described.fields.map(({ name }) => name)];
  return [...new Set(names)]
    .map((name) => described.clause(name))
    .filter(Boolean)
    .join(" · ");
}

/** What a rule is about. @param {Rule} rule */
export function subject(rule) {
  if (rule.apiName !== undefined) return h("span", {}, name(rule.apiName));
  if (rule.resource === undefined) return h("span.name", {}, t("All inbound calls"));
  return h("span", {}, name(rule.resource), rule.regex === true && badge("plain", t("pattern")));
}

/** A fault as `rulecast check` words it. @param {Diagnostic} diagnostic */
export function fault(diagnostic) {
  const { position, rule, resource, field } = diagnostic;
  const places = [
    position &&
      t("line {line}, column {column}", { line: `${position.line}`, column: `${position.column}` }),
    rule && t("rule {rule}", { rule: `${rule}` }) + (resource ? ` (${resource})` : ""),
  ];
  return [...places, `${field ?? ""} ${say(diagnostic)}`.trim()].filter(Boolean).join(": ");
}
