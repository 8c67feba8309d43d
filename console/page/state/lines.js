// Rules as the server sends them to be edited: a line of JSON each. Only the line of a rule that is
// edited is written anew, so the others stay exactly as they are.

/** @import { Rule } from "../types.js" */

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;

/** @type {WeakMap<string[], Rule[]>} */
const parsed = new WeakMap();

/** @param {string[]} lines */
export function textOf(lines) {
  return lines.length > 0 ? `[\n  ${lines.join(",\n  ")}\n]\n` : "[]\n";
}

/** @param {string[]} lines */
export function rulesOf(lines) {
  const rules = parsed.get(lines) ?? lines.map(ruleOf);
  parsed.set(lines, rules);
  return rules;
}

/** A 64-bit id would be rounded. The reader takes a quoted number as that number. @param {string} line @returns {Rule} */
function ruleOf(line) {
  /** @param {string} token */
  const exact = (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
  return JSON.parse(/\d{16}/.test(line) ? line.replace(STRING_OR_NUMBER, exact) : line);
}
