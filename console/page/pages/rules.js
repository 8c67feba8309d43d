// The editor: one kind's rules, as forms or as text.

/**
 * @import { Comparison, Diagnostic, Kind, KindSummary, Summary } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 */
import { t } from "../language/index.js";
import { merge } from "../review/merge.js";
import { review } from "../review/review.js";
import { changeList } from "../rules/changes.js";
import { fault } from "../rules/words.js";
import { draftOf } from "../state/draft.js";
import { link, route } from "../state/route.js";
import { mayWrite } from "../state/status.js";
import { button, form, hint, row, submit } from "../ui/controls.js";
import { closeDialog, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, card, failure, name, notice } from "../ui/parts.js";
import { moveCaret, textEditor } from "../ui/text-editor.js";
import { inheritedRules } from "./inherited.js";
import { kindTabs } from "./kind-tabs.js";
import { lossesOf, problemView } from "./problems.js";
import { ruleTable } from "./rule-table.js";

const WARNINGS_LISTED = 10;

let asText = false;
const theirChanges = new Listing();

/** @param {Summary} status */
export function rulesPage(status) {
  const draft = draftOf(route().kind);
  draft.follow(status);
  const stored = status.kinds.find(({ kind }) => kind === draft.kind);
  return [
    kindTabs(status),
    h("div.stack", {}, lossesOf(status, draft.kind).map(problemView)),
    stored && draft.reading ? editor(draft, stored) : awaited(draft.error),
    inheritedRules(draft, status),
    draft.edited && draft.reading && mayWrite() && actions(draft),
  ];
}

/** @param {Draft} draft @param {KindSummary} status */
function editor(draft, { key, stored, enforced, rollout }) {
  const { error, warnings = [], lines } = draft.reading ?? {};
  const forms = !asText && draft.isChecked && lines;
  const version = draft.base?.digest?.slice(0, 12) ?? stored?.version;
  const missing = enforced
    ? t("deleted, but version {version} is still enforced", { version: enforced })
    : t("does not exist yet");
  /** @param {string} label @param {boolean} text */
  const mode = (label, text) =>
    button(label, () => (asText = text), {
      "aria-pressed": text === !forms,
      disabled: !text && !lines,
    });
  const watch = h("a", { href: link({ page: "rollouts" }) }, t("Watch the rollout"));
  return h(
    "div.stack",
    { key },
    draft.conflict &&
      (enforced && !draft.conflict.stored.digest
        ? lossView(draft)
        : conflictView(draft, draft.conflict)),
    rollout?.under_way &&
      notice(
        "info",
        t("A rollout is under way"),
        h("p", {}, t("Publishing other rules aborts it."), " ", watch),
      ),
    draft.base?.loads === false &&
      notice(
        "warn",
        t("The stored document is not valid"),
        h(
          "p",
          {},
          t(
            "Instances keep their last good rules. Mend the text here, or roll back in the history.",
          ),
        ),
      ),
    draft.error && draft.error.type !== "down" && failure(draft.error),
    card(
      null,
      h(
        "header",
        {},
        h("div", {}, name(key), hint(version ? t("version {version}", { version }) : missing)),
        h("div.segments", {}, mode(t("Forms"), false), mode(t("Text"), true)),
      ),
      forms ? ruleTable(draft, forms) : textView(draft),
      error && notice("bad", t("These rules are not valid"), faultLine(draft.kind, error, !forms)),
      warnings.length > 0 &&
        notice(
          "warn",
          t("{n} warning|{n} warnings", { n: warnings.length }),
          warnings
            .slice(0, WARNINGS_LISTED)
            .map((warning) => faultLine(draft.kind, warning, !forms)),
        ),
    ),
  );
}

/** @param {Draft} draft */
function textView(draft) {
  /** @param {string} text */
  const type = (text) => {
    asText = true;
    draft.type(text);
  };
  const props = { "aria-label": t("The rules as JSON or YAML"), readonly: !mayWrite() };
  return textEditor(draft.text, type, props);
}

/** Beside the text a fault has its place and JSON's names, and beside the forms their labels. @param {Kind} kind @param {Diagnostic} diagnostic @param {boolean} inText */
function faultLine(kind, diagnostic, inText) {
  const { position } = diagnostic;
  if (!inText) return h("p", {}, fault({ ...diagnostic, position: null }, kind));
  const show = position && button(t("Show"), () => moveCaret(position), { class: "quiet" });
  return h("p", {}, fault(diagnostic), " ", show);
}

/** @param {Draft} draft */
function actions(draft) {
  const invalid = draft.isChecked && draft.reading?.error;
  return h(
    "div.actions",
    {},
    h("span", {}, h("span.dot"), t(invalid ? "These rules are not valid" : "Unpublished edits")),
    draft.canUndo && button(t("Undo"), () => draft.undo()),
    button(t("Discard"), () => confirmDiscard(draft)),
    button(t("Review…"), () => review(draft.kind, "publish", { draft }), {
      class: "primary",
      disabled: Boolean(invalid || draft.conflict),
    }),
  );
}

/** @param {Draft} draft */
function confirmDiscard(draft) {
  const discard = () => {
    draft.discard();
    closeDialog();
  };
  const choices = [button(t("Cancel"), closeDialog), submit(t("Discard"), { class: "danger" })];
  openDialog({
    title: t("Discard your edits?"),
    view: () => form(discard, h("footer", {}, choices)),
  });
}

/** A key that is gone reads as no rules, which nobody meant, so there is nothing to merge. @param {Draft} draft */
function lossView(draft) {
  return notice(
    "warn",
    t("The key was lost while you were editing"),
    h("p", {}, t("Your edits are kept below. Put the key back, or publish them in its place.")),
    row(button(t("Go on with mine"), () => draft.overrule())),
  );
}

/** @param {Draft} draft @param {Comparison} conflict */
function conflictView(draft, { changes, merged, conflicts }) {
  return notice(
    "bad",
    t("Someone else changed these rules while you were editing"),
    h("p", {}, t("Your edits are kept below. What has changed since you began:")),
    changes
      ? changeList(draft.kind, changes, theirChanges)
      : h("p", {}, t("They cannot be listed, as one of the two versions is not valid.")),
    row(
      changes && button(t("Merge mine into theirs"), () => merge(draft), { class: "primary" }),
      button(t("Keep only mine"), () => draft.overrule()),
      button(t("Take theirs"), () => confirmDiscard(draft)),
      hint(
        changes && !merged && conflicts.length === 0
          ? t("The merge needs your rules to be valid.")
          : t("You review the result before it is written."),
      ),
    ),
  );
}
