// The editor: one kind's rules, as forms or as text.

/**
 * @import { Comparison, Diagnostic, KindStatus, FleetStatus } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 */
import { t } from "../language/index.js";
import { merge } from "../review/merge.js";
import { review } from "../review/review.js";
import { changeList } from "../rules/changes.js";
import { fault } from "../rules/words.js";
import { draftOf } from "../state/draft.js";
import { link, route } from "../state/route.js";
import { button, form, hint, row, submit, withValue } from "../ui/controls.js";
import { closeDialog, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, card, failure, name, notice } from "../ui/parts.js";
import { kindTabs } from "./kind-tabs.js";
import { ruleTable } from "./rule-table.js";

const WARNINGS_LISTED = 10;

let asText = false;
const theirChanges = new Listing();

/** @param {FleetStatus} status */
export function rulesPage(status) {
  const draft = draftOf(route().kind);
  draft.follow(status);
  const stored = status.kinds.find(({ kind }) => kind === draft.kind);
  return [kindTabs(status), stored && draft.reading ? editor(draft, stored) : awaited(draft.error)];
}

/** @param {Draft} draft @param {KindStatus} status */
function editor(draft, { key, enforced, rollout }) {
  const { error, warnings = [], rules } = draft.reading ?? {};

  const forms = !asText && draft.isChecked && rules;
  const version = draft.base?.digest?.slice(0, 12);
  const missing = enforced
    ? t("deleted, but version {version} is still enforced", { version: enforced })
    : t("does not exist yet");
  /** @param {string} label @param {boolean} text */
  const mode = (label, text) =>
    button(label, () => (asText = text), {
      "aria-pressed": text === !forms,
      disabled: !text && !rules,
    });
  const watch = h("a", { href: link({ page: "rollouts" }) }, t("Watch the rollout"));
  return h(
    "div.stack",
    { key },
    draft.conflict && conflictView(draft, draft.conflict),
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
    draft.error && !draft.error.isOutage && failure(draft.error),
    card(
      null,
      h(
        "header",
        {},
        h("div", {}, name(key), hint(version ? t("version {version}", { version }) : missing)),
        h("div.segments", {}, mode(t("Forms"), false), mode(t("Text"), true)),
      ),
      forms ? ruleTable(draft, forms) : textEditor(draft),
      error && notice("bad", t("These rules are not valid"), faultLine(error, !forms)),
      warnings.length > 0 &&
        notice(
          "warn",
          t("{n} warning|{n} warnings", { n: warnings.length }),
          warnings.slice(0, WARNINGS_LISTED).map((warning) => faultLine(warning, !forms)),
        ),
    ),
    draft.edited && actions(draft),
  );
}

/** @param {Draft} draft */
function textEditor(draft) {
  const oninput = withValue((text) => {
    asText = true;
    draft.type(text);
  });
  const plain = { spellcheck: "false", autocapitalize: "off" };
  return h("textarea", {
    ...plain,
    "aria-label": t("The rules as JSON or YAML"),
    value: draft.text,
    oninput,
  });
}

/** @param {Diagnostic} diagnostic @param {boolean} inText */
function faultLine(diagnostic, inText) {
  const { position } = diagnostic;
  const show =
    inText && position && button(t("Show"), () => moveCaret(position), { class: "quiet" });
  return h("p", {}, fault(diagnostic), " ", show);
}

/** @param {{line: number, column: number}} position */
function moveCaret({ line, column }) {
  const area = document.querySelector("textarea");
  if (!area) return;
  const lines = area.value.split("\n");
  const before = [
    ...lines.slice(0, line - 1),
    [...(lines[line - 1] ?? "")].slice(0, column - 1).join(""),
  ];
  const at = before.join("\n").length;
  // Taking the focus scrolls to a caret, but not to a selection.
  area.setSelectionRange(at, at);
  area.focus();
}

/** @param {Draft} draft */
function actions(draft) {
  const invalid = draft.isChecked && draft.reading?.error;
  return h(
    "div.actions",
    {},
    h("span", {}, h("span.dot"), t(invalid ? "These rules are not valid" : "Unpublished edits")),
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

/** @param {Draft} draft @param {Comparison} conflict */
function conflictView(draft, { changes, merged, conflicts }) {
  return notice(
    "bad",
    t("Someone else changed these rules while you were editing"),
    h("p", {}, t("Your edits are kept below, and nothing of yours was written. Their changes:")),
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
