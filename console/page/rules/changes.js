// A diff, by rule and field.

/** @import { Kind, RuleChange } from "../types.js" */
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
  /** @param {RuleChange[]} shown */
  const list = (shown) =>
    h(
      "ul.changes",
      {},
      shown.map((change) => line(kind, change)),
    );
  return listing.view(changes, () => "", list);
}

/** @param {Kind} kind @param {RuleChange} one */
function line(kind, one) {
  const { change, rule } = one;
  const described = new Described(kind, rule);
  const fields = one.change === "changed" ? one.fields : null;
  const details = fields?.map(({ field, from, to }) =>
    h(
      "div",
      {},
      `${described.label(field)} `,
      h("del", {}, described.text(field, from)),
      " → ",
      h("ins", {}, described.text(field, to)),
    ),
  );
  // Names besides the resource, such as a caller, tell one rule of it from another.
  const names = described.fields.filter(({ role, type }) => fields && role && type === "name");
  return h(
    "li",
    {},
    badge(TONES[change], t(change)),
    h(
      "div",
      {},
      subject(rule),
      names.map(({ name }) => h("div.hint", {}, described.clause(name))),
    ),
    h("div", {}, details ?? summary(kind, rule)),
  );
}
