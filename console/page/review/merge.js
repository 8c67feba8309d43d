// The dialog in which a person settles the conflicts of a merge, each shown with both sides.

/**
 * @import { Conflict, Rule, Side } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Draft } from "../state/draft.js"
 */
import { t } from "../language/index.js";
import { Described, subject, summary } from "../rules/words.js";
import { button, form, hint, submit, tick } from "../ui/controls.js";
import { closeDialog, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { failure, name } from "../ui/parts.js";

/** @type {Record<Conflict["cause"], Phrase>} */
const CAUSES = {
  "both-changed": "Both of you changed this.",
  "changed-and-removed": "One of you changed this, and the other removed it.",
  "both-added": "Both of you added this.",
  "invalid-together": "Each change is valid, but the two together are not.",
};

/** Merges a draft into the stored rules, and asks where the two disagree. @param {Draft} draft */
export async function merge(draft) {
  const conflicts = await draft.merge({});
  if (conflicts.length > 0) openDialog(new Merge(draft, conflicts));
}

class Merge {
  busy = false;
  title = t("Choose whose change stands");
  /** @type {Record<string, Side>} */
  #choices = {};

  /** @param {Draft} draft @param {Conflict[]} conflicts */
  constructor(draft, conflicts) {
    this.draft = draft;
    this.conflicts = conflicts;
  }

  get #isSettled() {
    return this.conflicts.every(({ id }) => id in this.#choices);
  }

  /** A choice can lead to a further conflict, and so can a further edit of the stored rules. */
  async #send() {
    if (this.busy || !this.#isSettled) return;
    this.busy = true;
    const open = await this.draft.merge(this.#choices);
    this.busy = false;
    if (open.length > 0) this.conflicts = open;
    else if (!this.draft.error) closeDialog();
  }

  view() {
    return form(
      () => this.#send(),
      h(
        "fieldset.stack",
        { disabled: this.busy },
        this.conflicts.map((conflict) => this.#conflict(conflict)),
      ),
      this.draft.error && failure(this.draft.error),
      h(
        "footer",
        {},
        hint(t("All other changes, yours and theirs, are kept.")),
        button(t("Cancel"), closeDialog, { disabled: this.busy }),
        submit(t("Merge"), { "aria-disabled": this.busy || !this.#isSettled }),
      ),
    );
  }

  /** @param {Conflict} conflict */
  #conflict(conflict) {
    const { id, cause, rule, path, base } = conflict;
    const { kind } = this.draft;
    /** @param {Side} side @param {Phrase} label */
    const choice = (side, label) =>
      tick(
        h("span", {}, h("b", {}, t(label)), this.#version(conflict, conflict[side])),
        this.#choices[id] === side,
        () => Object.assign(this.#choices, { [id]: side }),
        { type: "radio", name: id, value: side },
      );
    const within = path.flatMap((step, depth) => [
      " › ",
      depth === 0 ? new Described(kind, rule).label(step) : name(step),
    ]);
    return h(
      "section.conflict",
      { key: id },
      h("div", {}, h("h3", {}, subject(rule), within), base && hint(summary(kind, rule))),
      h("p", {}, t(CAUSES[cause])),
      base && h("div.row.hint", {}, t("Before:"), this.#version(conflict, base)),
      h(
        "div.choices",
        { role: "radiogroup", "aria-label": t(CAUSES[cause]) },
        choice("mine", "Mine"),
        choice("theirs", "Theirs"),
      ),
    );
  }

  /** One version, by the fields in which the versions differ. @param {Conflict} conflict @param {Rule | null} version */
  #version({ rule, path, base, mine, theirs }, version) {
    if (!version) return h("div", {}, t("removed"));
    const all = [base, mine, theirs].filter((one) => one !== null);
    const differing = [...new Set(all.flatMap(Object.keys))].filter(
      (field) => new Set(all.map((one) => JSON.stringify(one[field]))).size > 1,
    );
    const whole = path.length === 0 ? { ...rule, ...version } : version;
    const described = new Described(this.draft.kind, whole, path[0]);
    const lines = differing.map((field) =>
      h(
        "div",
        {},
        `${described.label(field)} `,
        name(described.text(field, described.values[field])),
      ),
    );
    return h("div", {}, lines);
  }
}
