// A diff, by rule and field.

/** @import { FieldChange, Kind, RuleChange, Slice } from "../types.js" */
import { t } from "../language/index.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { badge } from "../ui/parts.js";
import { Described, subject, summary } from "./words.js";

const TONES = /** @type {const} */ ({ added: "good", removed: "bad", changed: "warn" });

/**
 * @param {Kind} kind
 * @param {RuleChange[]} changes
 * @param {Listing} [listing] Whoever shows a long diff keeps this, and so its page.
 */
export function changeList(kind, changes, listing = new Listing()) {
  if (changes.length === 0) return h("p.hint", {}, t("No rule changes."));
  return listing.view(changes, () => "", list(kind));
}

/** @param {Kind} kind @param {Slice<RuleChange>} changes @param {Listing} [listing] */
export function changeSlice(kind, changes, listing = new Listing()) {
  return changes.total > 0 && listing.slice(changes, list(kind));
}

/** @param {Kind} kind */
function list(kind) {
  return (/** @type {RuleChange[]} */ shown) =>
    h(
      "ul.changes",
      {},
      shown.map((change) => line(kind, change)),
    );
}

/** A changed rule is also shown whole, as its other fields tell what the change means. @param {Kind} kind @param {RuleChange} one */
function line(kind, one) {
  const { change, rule } = one;
  const described = new Described(kind, rule);
  const fields = one.change === "changed" ? one.fields.map(differing) : [];
  const details = fields.map(({ field, from, to }) =>
    h(
      "div",
      {},
      `${described.label(field)} `,
      h("del", {}, described.text(field, from)),
      " → ",
      h("ins", {}, described.text(field, to)),
    ),
  );
  const whole = h("div", { class: details.length > 0 && "hint" }, summary(kind, rule));
  return h("li", {}, badge(TONES[change], t(change)), subject(rule), h("div", {}, details, whole));
}

/** A change of a list, without the entries that stay. @param {FieldChange} change @returns {FieldChange} */
function differing(change) {
  const { field, from, to } = change;
  if (!Array.isArray(from) || !Array.isArray(to)) return change;
  /** @param {unknown[]} own @param {unknown[]} other */
  const only = (own, other) => {
    const others = new Set(other.map((entry) => JSON.stringify(entry)));
    return own.filter((entry) => !others.has(JSON.stringify(entry)));
  };
  const [gone, come] = [only(from, to), only(to, from)];
  return gone.length + come.length > 0 ? { field, from: gone, to: come } : change;
}
