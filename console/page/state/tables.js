// The kinds of rule and their fields, as the server's tables describe them.

/** @import { Clause, Field, Kind, Rule, Table } from "../types.js" */

/** @type {Table[]} */
let tables = [];

/** @param {Table[]} served */
export function setTables(served) {
  tables = served;
}

export function allKinds() {
  return tables.map(({ kind }) => kind);
}

/** Whether a rule is about all the calls of its resource, in the usual way. @param {Kind} kind @param {Rule} rule */
export function isPlain(kind, rule) {
  const telling = fieldsOf(kind).filter(({ role, name }) => role && name !== "resource");
  return telling.every((field) => (rule[field.name] ?? field.default) === field.default);
}

/** The kind of this name, if there is one. @param {string | null} name */
export function kindNamed(name) {
  return tables.find(({ kind }) => kind === name)?.kind;
}

/**
 * The fields of a kind's rules, or of the objects that one of those fields holds.
 * @param {Kind} kind @param {string} [within] @returns {Field[]}
 */
export function fieldsOf(kind, within) {
  const fields = tables.find((table) => table.kind === kind)?.fields ?? [];
  const holder = fields.find(({ name }) => name === within);
  return holder && "fields" in holder ? holder.fields : fields;
}

/** An object with the default of each field that it leaves out. @param {Field[]} fields @param {Rule} object @returns {Rule} */
export function withDefaults(fields, object) {
  return { ...Object.fromEntries(fields.map((field) => [field.name, field.default])), ...object };
}

/** @param {Clause[]} clauses @param {Rule} object */
function hold(clauses, object) {
  return clauses.every(({ field, codes }) => codes.includes(Number(object[field])));
}

/** @param {Field} field @param {Rule} object With its defaults. */
export function hasEffect({ effect }, object) {
  return effect !== null && hold(effect, object);
}

/** A number's unit and range. @param {Field} field @param {Rule} object With its defaults. */
export function meaningOf({ meanings }, object) {
  return meanings.find(({ when }) => hold(when, object));
}

/** Whether a value stands for none. @param {Field | undefined} field @param {unknown} value */
export function isUnset(field, value) {
  if (Array.isArray(value)) return value.length === 0;
  if (typeof value === "number") return value < 0 && Boolean(field?.negativeIsUnset);
  return value === null || value === undefined;
}

/** The objects in the value of a list, or of a field that holds one. @param {unknown} value @returns {Rule[]} */
export function objectsIn(value) {
  return value && typeof value === "object" ? [value].flat().map(Object) : [];
}
