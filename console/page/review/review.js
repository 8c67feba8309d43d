// The dialog that every write goes through: it shows the server's plan, applies exactly that, and
// tells what the instances answered.

/**
 * @import { Kind, Outcome, Proposal } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Draft } from "../state/draft.js"
 * @typedef {keyof typeof ACTIONS} Action
 */
import { say, t } from "../language/index.js";
import { changeList } from "../rules/changes.js";
import { kindTitle } from "../rules/words.js";
import { ask, Failure } from "../state/api.js";
import { here, link, route } from "../state/route.js";
import { liveStatus } from "../state/status.js";
import { button, field, form, hint, input, submit, tick } from "../ui/controls.js";
import { closeDialog, openDialog } from "../ui/dialog.js";
import { h, redraw, takeFocus } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, failure, names, notice } from "../ui/parts.js";
import { outcomeView } from "./outcome.js";
import { Selector } from "./selector.js";

/** How long typing must pause before the plan is made again, in milliseconds. */
const PAUSE = 250;

/** @satisfies {Record<string, {verb: Phrase, done: Phrase}>} */
const ACTIONS = /** @type {const} */ ({
  publish: { verb: "Publish", done: "Published" },
  start: { verb: "Start the rollout", done: "The rollout has started" },
  shadow: { verb: "Start the shadow", done: "The shadow has started" },
  widen: { verb: "Widen", done: "Widened" },
  promote: { verb: "Promote", done: "Promoted" },
  abort: { verb: "Abort", done: "Aborted" },
  rollback: { verb: "Roll back", done: "Rolled back" },
});

/** @type {[Action, Phrase, Phrase][]} */
const RELEASES = [
  ["publish", "Everyone at once", "Replaces the stored rules."],
  ["start", "Canaries first", "Some instances enforce the new rules."],
  ["shadow", "As a shadow", "Some only count what would be blocked."],
];

/**
 * @param {Kind} kind
 * @param {Action} action
 * @param {{draft?: Draft, to?: number, share?: string}} [details]
 */
export function review(kind, action, details = {}) {
  openDialog(new Review(kind, action, details));
}

class Review {
  busy = false;
  /** @type {Proposal | null} */
  #proposal = null;
  /** The request that the proposal answers, unless the user has changed it since. @type {object | null} */
  #change = null;
  /** @type {Failure | null} */
  #refusal = null;
  /** @type {Failure | null} */
  #failure = null;
  /** @type {Outcome | null} */
  #outcome = null;
  #listing = new Listing();
  #timer = 0;

  /**
   * @param {Kind} kind
   * @param {Action} action
   * @param {{draft?: Draft, to?: number, share?: string}} details
   */
  constructor(kind, action, { draft, to, share = "1" }) {
    this.kind = kind;
    this.action = action;
    this.draft = draft;
    this.given = { to, edit: draft && { text: draft.text, base: draft.base?.digest } };
    this.paths = { plan: here(`${kind}/plan`), apply: here(`${kind}/apply`) };
    this.note = draft ?? { message: "" };
    this.selector = new Selector(share, () => this.#replan(PAUSE));
    const { app, env } = route();
    const what = t(draft ? "Review" : ACTIONS[action].verb);
    this.title = [what, kindTitle(kind), env ? `${app} / ${env}` : app].join(" · ");
    this.#replan(0);
  }

  get #selects() {
    return ["start", "shadow", "widen"].includes(this.action);
  }

  /** @param {number} pause */
  #replan(pause) {
    this.#change = null;
    clearTimeout(this.#timer);
    const timer = setTimeout(async () => {
      const change = { ...this.given, action: this.action, who: { ...this.selector.who } };
      /** @type {Proposal | Failure} */
      const answer = await ask(this.paths.plan, change);
      if (timer !== this.#timer) return;
      this.#refusal = answer instanceof Failure ? answer : null;
      this.#proposal = answer instanceof Failure ? null : answer;
      this.#change = this.#proposal && change;
      if (this.#refusal?.type === "edited") await this.#showConflict();
      redraw();
    }, pause);
    this.#timer = timer;
  }

  async #showConflict() {
    await this.draft?.refresh();
    closeDialog();
  }

  async #apply() {
    if (this.busy || !this.#change || !this.#proposal || this.#proposal.empty) return;
    this.busy = true;
    const { fingerprint } = this.#proposal;
    const approval = { change: this.#change, fingerprint, message: this.note.message };
    /** @type {Outcome | Failure} */
    const answer = await ask(this.paths.apply, approval);
    if (answer instanceof Failure) {
      this.#failure = answer;
      this.#replan(0);
    } else {
      await this.draft?.refresh();
      this.#outcome = answer;
    }
    this.busy = false;
    liveStatus.expire();
  }

  view() {
    if (this.#outcome) return this.#done(this.#outcome);
    const ready = this.#change !== null && !this.#proposal?.empty && !this.busy;
    /** @param {string} message */
    const setMessage = (message) => Object.assign(this.note, { message });
    const unknown =
      this.#failure?.isOutage &&
      t("The write may or may not have been made. The history will tell.");
    return form(
      () => this.#apply(),
      h(
        "fieldset.stack",
        { disabled: this.busy },
        this.draft && this.#releases(),
        this.#selects && this.selector.view(),
        this.#failure && failure(this.#failure, unknown),
        h("div.stack.plan", { "aria-busy": !this.#change && !this.#refusal }, this.#plan()),
        field(
          t("Why"),
          input(this.note.message, setMessage, {
            name: "message",
            maxlength: 500,
            placeholder: t("Kept in the history"),
          }),
        ),
      ),
      h(
        "footer",
        {},
        hint(this.busy && t("Writing, and waiting for the instances…")),
        button(t("Cancel"), closeDialog, { disabled: this.busy }),
        submit(t(ACTIONS[this.action].verb), {
          "aria-disabled": !ready,
          class: this.action === "abort" && "danger",
        }),
      ),
    );
  }

  #releases() {
    const choices = RELEASES.map(([action, label, help]) => {
      const choose = () => {
        this.action = action;
        this.#replan(0);
      };
      const words = h("span", {}, h("b", {}, t(label)), hint(t(help)));
      return tick(words, this.action === action, choose, {
        type: "radio",
        name: "release",
        value: action,
      });
    });
    return h("div.choices", { role: "radiogroup", "aria-label": t("How to release it") }, choices);
  }

  #plan() {
    if (this.#refusal) {
      const again = this.#refusal.isOutage && button(t("Try again"), () => this.#replan(0));
      return [failure(this.#refusal, again)];
    }
    if (!this.#proposal) return [awaited(null)];
    const { changes, affected, live, notes } = this.#proposal.plan;
    const reach = t("Affects {some} of {n} instance|Affects {some} of {n} instances", {
      some: affected.length,
      n: live,
    });
    return [
      h("h3", {}, t("{n} change|{n} changes", { n: changes.length })),
      changeList(this.kind, changes, this.#listing),
      affected.length > 0 && h("p.row", {}, h("b", {}, reach), names(affected)),
      this.#proposal.empty && notice("info", t("There is nothing to write.")),
      ...notes.map((note) => notice("warn", say(note))),
    ];
  }

  /** @param {Outcome} outcome */
  #done(outcome) {
    const watch = this.#selects && this.draft;
    const close = () => {
      closeDialog();
      if (watch) location.hash = link({ page: "rollouts" });
    };
    const label = t(watch ? "Watch the rollout" : "Close");
    return h(
      "div.stack",
      {},
      outcomeView(t(ACTIONS[this.action].done), outcome),
      h("footer", {}, button(label, close, { class: "primary", onmount: takeFocus })),
    );
  }
}
