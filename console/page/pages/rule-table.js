// A draft's rules as a table, from which their forms open.

/**
 * @import { Rule } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 */
import { pick, t } from "../language/index.js";
import { RuleForm } from "../rules/form.js";
import { ABOUT } from "../rules/kinds.js";
import { subject, summary } from "../rules/words.js";
import { button, row } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { badge, empty, table } from "../ui/parts.js";

/** @type {WeakMap<Draft, Listing>} */
const listings = new WeakMap();
/** The rules of a stored document, as text. @type {WeakMap<Rule[], Set<string>>} */
const storedRules = new WeakMap();
/** While the server reads a removal, the table is about to change. */
let removing = false;

/** @param {Draft} draft @param {Rule[]} rules */
export function ruleTable(draft, rules) {
  const listing = listings.get(draft) ?? new Listing();
  listings.set(draft, listing);
  const stored = asTexts(draft.base?.reading.rules ?? []);
  /** @param {number | null} index */
  const open = (index) =>
    removing || openDialog(new RuleForm(draft, index, () => index === null && listing.showEnd()));
  /** @param {number} index */
  const remove = async (index) => {
    if (removing) return;
    removing = true;
    await draft.replaceRules(rules.toSpliced(index, 1));
    removing = false;
  };
  /** @param {[number, Rule]} entry */
  const line = ([index, rule]) => {
    /** @param {string} verb @param {() => unknown} act */
    const action = (verb, act) =>
      button(verb, act, { class: "quiet", "aria-label": `${verb} ${rule.resource ?? index + 1}` });
    return [
      h("span", {}, subject(rule), !stored.has(JSON.stringify(rule)) && badge("warn", t("edited"))),
      summary(draft.kind, rule),
      h(
        "span",
        {},
        action(t("Edit"), () => open(index)),
        action(t("Remove"), () => remove(index)),
      ),
    ];
  };
  /** @param {[number, Rule][]} shown */
  const show = (shown) =>
    table([[t("Resource")], [t("Rule")], [t("Actions"), "end"]], shown.map(line));
  return h(
    "div.stack",
    {},
    row(
      button(t("Add a rule"), () => open(null)),
      rules.length > 0 && listing.search(t("Filter by resource")),
    ),
    rules.length === 0
      ? empty(t("No rules of this kind"), h("p", {}, pick(ABOUT[draft.kind].purpose)))
      : listing.view([...rules.entries()], ([, rule]) => String(rule.resource ?? ""), show),
  );
}

/** @param {Rule[]} rules */
function asTexts(rules) {
  const texts = storedRules.get(rules) ?? new Set(rules.map((rule) => JSON.stringify(rule)));
  storedRules.set(rules, texts);
  return texts;
}
