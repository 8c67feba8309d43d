/** @import { Summary } from "../types.js" */
import { number, t } from "../language/index.js";
import { kindTitle } from "../rules/words.js";
import { draftOf } from "../state/draft.js";
import { link, route } from "../state/route.js";
import { h } from "../ui/dom.js";
import { badge } from "../ui/parts.js";

/** Links to the same page for each kind. @param {Summary} status */
export function kindTabs(status) {
  const tabs = status.kinds.map(({ kind, stored, enforced }) =>
    h(
      "a",
      { href: link({ kind }), "aria-current": kind === route().kind && "page" },
      kindTitle(kind),
      (stored ? stored.rules === null : enforced)
        ? badge("bad", "!")
        : badge("plain", number(stored?.rules ?? 0)),
      draftOf(kind).edited && h("span.dot", { role: "img", "aria-label": t("Unpublished edits") }),
    ),
  );
  return h("nav.tabs", { "aria-label": t("Kinds of rule") }, tabs);
}
