// The rules of one kind that an app inherits, and what runs in place of each.

/**
 * @import { InheritedView, Slice, Summary } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 */
import { say, t } from "../language/index.js";
import { RuleForm } from "../rules/form.js";
import { subject, summary } from "../rules/words.js";
import { Remote } from "../state/remote.js";
import { here, link, perPlace } from "../state/route.js";
import { mayWrite } from "../state/status.js";
import { button, hint } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, notice, table } from "../ui/parts.js";
import { lossesOf, problemView } from "./problems.js";

/** @type {Remote<Slice<InheritedView>>} */
const live = new Remote(2000);
const listings = perPlace(() => new Listing());

/** @param {Draft} draft @param {Summary} status */
export function inheritedRules(draft, status) {
  const { inherited } = status;
  if (inherited.length === 0) return null;
  const listing = listings(draft.kind);
  const rules = live.read(here(`${draft.kind}/inherited`), listing);
  const unreadable = inherited.map(
    ({ layer, unreadable }) => unreadable && notice("warn", `${layer}: ${say(unreadable)}`),
  );
  const losses = inherited.flatMap(({ layer }) => lossesOf(status, draft.kind, layer));
  const isKnown =
    !unreadable.some(Boolean) && !losses.some(({ code }) => code === "lost-and-unrecorded");
  const about = hint(t("A rule of this app's that is about the same calls runs in its place."));
  const isEmpty = rules?.total === 0 && !listing.filter;
  /** @param {InheritedView[]} shown */
  const show = (shown) =>
    table(
      [[t("Resource")], [t("Rule")], [t("From")], [t("Actions"), "end buttons"]],
      shown.map((one) => line(draft, one)),
    );
  return card(
    null,
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, t("Inherited rules")), about),
      !isEmpty && listing.search(t("Filter inherited rules")),
    ),
    unreadable,
    losses.map(problemView),
    isEmpty
      ? hint(t(isKnown ? "No rules of this kind" : "Which rules are inherited is not known"))
      : rules
        ? listing.slice(rules, show)
        : awaited(live.error),
  );
}

/** @param {Draft} draft @param {InheritedView} inherited */
function line(draft, { layer, kind, rule, replaced_by }) {
  const { id: _, ...proposed } = rule;
  const override = button(
    t("Override"),
    () => openDialog(new RuleForm(draft, null, { proposed })),
    {
      class: "quiet",
      "aria-label": `${t("Override")} ${rule.resource ?? ""}`,
    },
  );
  return [
    subject(rule),
    h(replaced_by ? "s" : "span", {}, summary(kind, rule)),
    h("a", { href: link({ app: layer }) }, layer),
    replaced_by
      ? badge("warn", t("replaced by {layer}", { layer: replaced_by }))
      : mayWrite() && draft.isChecked && draft.reading?.lines && override,
  ];
}
