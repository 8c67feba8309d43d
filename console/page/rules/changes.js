// A diff, by rule and field.

/** @import { Kind, RuleChange } from "../types.js" */
import { t } from "../language/index.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { badge } from "../ui/parts.js";
import { fieldLabel, fieldValue, subject, summary } from "./words.js";

const TONES = /** @type {const} */ ({ added: "good", removed: "bad", changed: "warn" });

/**
 * @param {Kind} kind
 * @param {RuleChange[]} changes
 * @param {Listing} [listing] Whoever shows a long diff keeps this, and so its page.
 */
export function changeList(kind, changes, listing = new Listing()) {
  if (changes.length === 0) return h("p.hint", {}, t("No rule changes."));
  /** @param {RuleChange[]} shown */
  const list = (shown) =>
    h(
      "ul.changes",
      {},
      shown.map((change) => line(kind, change)),
    );
  return listing.view(changes, () => "", list);
}

/** @param {Kind} kind @param {RuleChange} change */
function line(kind, { change, rule, fields }) {
  const details = fields?.map(({ field, from, to }) =>
    h(
      "div",
      {},
      `${fieldLabel(kind, rule, field)} `,
      h("del", {}, fieldValue(kind, rule, field, from)),
      " → ",
      h("ins", {}, fieldValue(kind, rule, field, to)),
    ),
  );
  const caller = kind === "flow" && fields && rule.limitApp !== "default";
  return h(
    "li",
    {},
    badge(TONES[change], t(change)),
    h("div", {}, subject(rule), caller && h("div.hint", {}, t("from {limitApp}", rule))),
    h("div", {}, details ?? summary(kind, rule)),
  );
}
