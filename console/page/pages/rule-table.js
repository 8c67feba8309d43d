// A draft's rules as a table, from which their forms open.

/**
 * @import { Rule } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 */
import { pick, t } from "../language/index.js";
import { RuleForm } from "../rules/form.js";
import { ABOUT } from "../rules/kinds.js";
import { nameOf, subject, summary } from "../rules/words.js";
import { rulesOf } from "../state/lines.js";
import { mayWrite } from "../state/status.js";
import { button, row } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { badge, empty, table } from "../ui/parts.js";

/** @type {WeakMap<Draft, Listing>} */
const listings = new WeakMap();
/** @type {WeakMap<string[], Set<string>>} */
const storedLines = new WeakMap();
/** While the server reads a removal, the table is about to change. */
let removing = false;

/** @param {Draft} draft @param {string[]} lines */
export function ruleTable(draft, lines) {
  const rules = rulesOf(lines);
  const listing = listings.get(draft) ?? new Listing();
  listings.set(draft, listing);
  const stored = asSet(draft.base?.reading.lines ?? []);
  /** @param {number | null} index */
  const open = (index) =>
    removing ||
    openDialog(new RuleForm(draft, index, { saved: () => index === null && listing.showEnd() }));
  /** @param {number} index */
  const remove = async (index) => {
    if (removing) return;
    removing = true;
    await draft.replaceRules(lines.toSpliced(index, 1));
    removing = false;
  };
  /** @param {[number, Rule]} entry */
  const line = ([index, rule]) => {
    /** @param {string} verb @param {() => unknown} act */
    const action = (verb, act) =>
      button(verb, once(act), {
        class: "quiet",
        "aria-label": `${verb} ${nameOf(rule) ?? index + 1}`,
      });
    return [
      h("span", {}, subject(rule), !stored.has(lines[index] ?? "") && badge("warn", t("edited"))),
      summary(draft.kind, rule),
      mayWrite() &&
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
    table([[t("Resource")], [t("Rule")], [t("Actions"), "end buttons"]], shown.map(line));
  return h(
    "div.stack",
    {},
    row(
      mayWrite() && button(t("Add a rule"), () => open(null)),
      rules.length > 0 && listing.search(t("Filter by resource")),
    ),
    rules.length === 0
      ? empty(t("No rules of this kind"), h("p", {}, pick(ABOUT[draft.kind].purpose)))
      : listing.view([...rules.entries()], ([, rule]) => nameOf(rule) ?? "", show),
  );
}

/** By the second click of a double one, another rule has moved under the pointer. @param {() => unknown} act */
function once(act) {
  return (/** @type {Event} */ event) => (event instanceof UIEvent && event.detail > 1) || act();
}

/** @param {string[]} lines */
function asSet(lines) {
  const set = storedLines.get(lines) ?? new Set(lines);
  storedLines.set(lines, set);
  return set;
}
