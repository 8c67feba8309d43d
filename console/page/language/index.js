// The page's words are written in English, where they are used. A phrase that `chinese.js` lacks
// is a type error.

/**
 * @typedef {keyof typeof CHINESE} Phrase
 * @typedef {[english: string, chinese: string]} Pair
 */
import { recall, remember } from "../browser/storage.js";
import { CHINESE } from "./chinese.js";
import { inChinese } from "./chinese-messages.js";

let chinese = (recall("localStorage", "language") ?? navigator.language).startsWith("zh");

export function locale() {
  return chinese ? "zh-CN" : "en";
}

export function switchLanguage() {
  chinese = !chinese;
  remember("localStorage", "language", locale());
}

/**
 * A phrase in the user's language, with each `{name}` filled in. An English one may be written
 * `singular|plural`, and is then chosen by `n`.
 * @param {Phrase} phrase
 * @param {Record<string, unknown>} [values]
 */
export function t(phrase, values = {}) {
  return pick([phrase, CHINESE[phrase]], values);
}

/** As `t`, for words that come in both languages. @param {Pair} pair @param {Record<string, unknown>} [values] */
export function pick([english, translation], values = {}) {
  const text = chinese ? translation : (english.split("|").at(values.n === 1 ? 0 : -1) ?? "");
  return text.replace(/\{(\w+)\}/g, (_, name) => {
    const value = values[name];
    return typeof value === "number" ? number(value, 6) : String(value);
  });
}

/** A message of the server's in the user's language. @param {{code?: string, params?: unknown, message: string}} said */
export function say(said) {
  return chinese ? inChinese(said) : said.message;
}

/** @param {number} value @param {number} [decimals] The most that are shown. */
export function number(value, decimals = 1) {
  return value.toLocaleString(locale(), { maximumFractionDigits: decimals });
}

/** @param {number} seconds Since 1970. */
export function time(seconds) {
  const style = /** @type {const} */ ({ dateStyle: "medium", timeStyle: "medium", hour12: false });
  return new Date(seconds * 1000).toLocaleString(locale(), style);
}

/** @param {number} millis Since 1970. */
export function clock(millis) {
  return new Date(millis).toLocaleTimeString(locale(), { hour12: false });
}

/** A length of time, roughly. @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return t("{n} s", { n: Math.max(0, Math.round(seconds)) });
  if (seconds < 7200) return t("{n} min", { n: Math.round(seconds / 60) });
  return t("{n} h", { n: Math.round(seconds / 3600) });
}
