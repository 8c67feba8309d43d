// Pieces that several pages show.

/**
 * @import { Child } from "./dom.js"
 * @import { Failure } from "../state/api.js"
 * @import { Phrase } from "../language/index.js"
 * @typedef {"info" | "good" | "warn" | "bad" | "canary" | "plain"} Tone
 * @typedef {[label: string, className?: string, head?: Child]} Column
 */
import { say, t } from "../language/index.js";
import { h } from "./dom.js";

const NAMES_LISTED = 12;

/** @type {Partial<Record<Failure["type"], Phrase>>} */
const FAILURES = {
  down: "The config center does not answer",
  offline: "The console's server does not answer",
  forbidden: "The config center refuses the console's credentials",
  restricted: "Read-only",
  outdated: "Something changed after your review",
  invalid: "These rules are not valid",
};

/** A user's text, which cannot reorder what stands around it. @param {unknown} text */
export function name(text) {
  return h("bdi.name", {}, String(text));
}

/** @param {string[]} some @param {number} [total] How many there are, if those are only the first. */
export function names(some, total = some.length) {
  const listed = some.slice(0, NAMES_LISTED).map((one) => h("bdi.chip", {}, one));
  const more = total - listed.length;
  return h("span.chips", {}, listed, more > 0 && t("and {n} more", { n: more }));
}

/** @param {Tone} tone @param {Child} label */
export function badge(tone, label) {
  return h(`span.badge.${tone}`, {}, label);
}

/** @param {Tone} tone @param {Child} title @param {(Child | Child[])[]} body */
export function notice(tone, title, ...body) {
  const role = tone === "bad" ? "alert" : "status";
  return h(`div.notice.${tone}`, { role }, h("strong", {}, title), ...body);
}

/** @param {Failure} error @param {Child} [advice] */
export function failure(error, advice) {
  const title = t(FAILURES[error.type] ?? "That cannot be done");
  const detail = error.said.message && h("p.detail", {}, say(error.said));
  return notice("bad", title, advice && h("p", {}, advice), detail);
}

/** @param {string} title @param {(Child | Child[])[]} body */
export function empty(title, ...body) {
  return h("div.empty", {}, h("h2", {}, title), ...body);
}

/** What stands in for data that has not come. @param {Failure | null} error */
export function awaited(error) {
  if (!error) return h("div.empty.loading", { role: "status" }, t("Loading…"));
  if (!error.isOutage) return failure(error);
  return empty(t("Nothing to show yet"), h("p", {}, t("This fills in when the answer comes.")));
}

/** @param {Child} title @param {(Child | Child[])[]} body */
export function card(title, ...body) {
  return h("section.card", {}, title && h("h2", {}, title), ...body);
}

/** @param {string} label @param {Child} value @param {Child} [below] @param {string} [color] */
export function figure(label, value, below, color) {
  const parts = [h("span.label", {}, label), h("b", {}, value), h("span.hint", {}, below)];
  return h("div.figure", { class: color }, parts);
}

/**
 * On a narrow screen each row is a block, in which a cell has its column's label.
 * @param {Column[]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const head = columns.map(([label, style, head]) =>
    h("th", { scope: "col", class: style }, head ?? label),
  );
  /** @param {Child[]} cells */
  const line = (cells) =>
    cells.map((cell, at) =>
      h("td", { class: columns[at]?.[1], "data-label": columns[at]?.[0] }, cell),
    );
  const body = rows.map((cells) => h("tr", {}, line(cells)));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div.scroll", {}, whole);
}
