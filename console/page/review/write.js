// The dialog that every write goes through: it shows the server's plan, applies exactly that, and
// tells what the instances answered. Warnings stand beside the button, however long the plan is.

/**
 * @import { Outcome } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Child } from "../ui/dom.js"
 * @typedef {{text: string, grave?: boolean}} Warning A grave one has to be acknowledged.
 */

/**
 * One sort of write, and what the user has chosen for it.
 * @template P Its plan.
 * @typedef {object} Subject
 * @property {string} title
 * @property {string} path Below which `plan` and `apply` are.
 * @property {{message: string}} note Why, for the history.
 * @property {{verb: Phrase, done: Phrase, danger?: boolean, watch?: boolean}} words
 * @property {() => object} change The request.
 * @property {(fields: Fields) => Child[]} controls
 * @property {(plan: P) => Child[]} describe
 * @property {(plan: P) => Warning[]} warnings
 * @property {(plan: P) => boolean} [improve] Changes a suggestion that came to nothing, and says so.
 * @property {() => Promise<void>} [written]
 * @property {() => Promise<boolean>} [overtaken] Catches up with rules that have changed, and says
 *   whether they are now the ones that were to be written.
 */
import { t } from "../language/index.js";
import { ask, Failure } from "../state/api.js";
import { here, link } from "../state/route.js";
import { liveStatus } from "../state/status.js";
import { button, field, form, hint, input, submit, tick } from "../ui/controls.js";
import { closeDialog, dialogIsOpen } from "../ui/dialog.js";
import { h, redraw, takeFocus } from "../ui/dom.js";
import { awaited, failure, notice } from "../ui/parts.js";
import { Fields } from "./fields.js";
import { outcomeView } from "./outcome.js";

/** In milliseconds: how long typing must pause before the plan is made again, how long the plan may take, and when it is asked for again. */
const [PAUSE, PATIENCE, RETRY_AFTER] = [250, 20_000, 2000];

/** @template {{empty: boolean, fingerprint?: string}} P */
export class Write {
  busy = false;
  filled = false;
  /** @type {P | null} */
  #plan = null;
  /** The request that the plan answers, unless the user has changed it since. @type {object | null} */
  #change = null;
  /** Why there is no plan. @type {Failure | null} */
  #refusal = null;
  /** Why the last write failed. @type {Failure | null} */
  #failure = null;
  /** What came of the write, or that it was made though its answer was lost. @type {Outcome | "made" | null} */
  #outcome = null;
  /** The grave warnings that the user has acknowledged. */
  #acknowledged = "";
  #timer = 0;
  #subject;
  #paths;

  /** @param {Subject<P>} subject */
  constructor(subject) {
    this.#subject = subject;
    this.title = subject.title;
    this.#paths = { plan: here(`${subject.path}/plan`), apply: here(`${subject.path}/apply`) };
    this.#replan(0);
  }

  /** Whether the last write may have been made, for all that is known. */
  get #isUnsure() {
    return Boolean(this.#failure?.isOutage);
  }

  /** @param {number} pause */
  #replan(pause) {
    this.#change = null;
    clearTimeout(this.#timer);
    const timer = setTimeout(async () => {
      if (!dialogIsOpen(this)) return;
      const change = structuredClone(this.#subject.change());
      /** @type {P | Failure} */
      const answer = await ask(this.#paths.plan, change, PATIENCE);
      if (timer !== this.#timer) return;
      if (answer instanceof Failure) await this.#refused(answer);
      else if (this.#subject.improve?.(answer)) this.#replan(0);
      else if (answer.empty && this.#isUnsure) this.#finish("made");
      else [this.#plan, this.#change, this.#refusal] = [answer, change, null];
      redraw();
    }, pause);
    this.#timer = timer;
  }

  /** @param {Failure} refusal */
  async #refused(refusal) {
    [this.#plan, this.#refusal] = [null, refusal];
    if (refusal.isOutage) this.#replan(RETRY_AFTER);
    if (refusal.type !== "edited") return;
    const isStored = await this.#subject.overtaken?.();
    if (this.#isUnsure && isStored) this.#finish("made");
    else if (!this.#isUnsure && dialogIsOpen(this)) closeDialog();
  }

  /** @param {Outcome | "made"} outcome */
  #finish(outcome) {
    [this.#outcome, this.filled] = [outcome, false];
  }

  get #warnings() {
    const all = this.#plan ? this.#subject.warnings(this.#plan) : [];
    const grave = all.filter(({ grave }) => grave);
    const names = grave.map(({ text }) => text).join();
    const mild = all.filter(({ grave }) => !grave);
    return { grave, mild, names, areHeeded: names === "" || names === this.#acknowledged };
  }

  get #isReady() {
    return !this.busy && this.#change !== null && !this.#plan?.empty && this.#warnings.areHeeded;
  }

  async #apply() {
    if (!this.#isReady) return;
    [this.busy, this.#failure] = [true, null];
    const { message } = this.#subject.note;
    const approval = { change: this.#change, fingerprint: this.#plan?.fingerprint, message };
    /** @type {Outcome | Failure} */
    const answer = await ask(this.#paths.apply, approval);
    if (answer instanceof Failure) {
      [this.#failure, this.#plan] = [answer, null];
      this.#replan(0);
    } else {
      await this.#subject.written?.();
      this.#finish(answer);
    }
    this.busy = false;
    liveStatus.expire();
  }

  view() {
    if (this.#outcome) return this.#done(this.#outcome);
    const { note, words } = this.#subject;
    const fields = new Fields(this.#refusal, (isTyped) => {
      this.filled ||= isTyped;
      this.#replan(isTyped ? PAUSE : 0);
    });
    const controls = this.#subject.controls(fields);
    /** @param {string} message */
    const setMessage = (message) => {
      [note.message, this.filled] = [message, true];
    };
    const why = { name: "message", maxlength: 500, placeholder: t("Kept in the history") };
    const isDangerous = words.danger || this.#warnings.grave.length > 0;
    return form(
      () => this.#apply(),
      h(
        "fieldset.stack",
        { disabled: this.busy },
        h("div.stack", {}, controls),
        field(t("Why"), input(note.message, setMessage, why)),
        h("div.stack.plan", { "aria-busy": !this.#change }, this.#planView()),
      ),
      h(
        "footer",
        {},
        h("div.stack.warnings", {}, this.#troubles(fields), this.#warningsView()),
        this.#acknowledgement(),
        hint(this.busy && t("Writing, and waiting for the instances…")),
        button(t("Cancel"), closeDialog, { disabled: this.busy }),
        submit(t(words.verb), { "aria-disabled": !this.#isReady, class: isDangerous && "danger" }),
      ),
    );
  }

  #planView() {
    if (this.#plan) return this.#subject.describe(this.#plan);
    return [!this.#refusal && awaited(null)];
  }

  /** @param {Fields} fields */
  #troubles(fields) {
    const lost = t(
      this.#plan
        ? "It would still change what is stored, so it was probably not made. This plan is new."
        : "The write may or may not have been made. The history will tell.",
    );
    return [
      this.#isUnsure
        ? notice("warn", t("The answer to your write was lost"), h("p", {}, lost))
        : this.#failure && failure(this.#failure),
      this.#refusal && !fields.showsRefusal && failure(this.#refusal),
      this.#plan?.empty && notice("info", t("There is nothing to write.")),
    ];
  }

  #warningsView() {
    const { grave, mild } = this.#warnings;
    return [...grave, ...mild].map(({ text, grave }) => notice(grave ? "bad" : "warn", text));
  }

  #acknowledgement() {
    const { names, areHeeded } = this.#warnings;
    const toggle = () => (this.#acknowledged = areHeeded ? "" : names);
    const label = h("b", {}, t("Go ahead all the same"));
    return names !== "" && tick(label, areHeeded, toggle, { name: "acknowledged" });
  }

  /** @param {Outcome | "made"} outcome */
  #done(outcome) {
    const { done, watch } = this.#subject.words;
    const close = () => {
      closeDialog();
      if (watch) location.hash = link({ page: "rollouts" });
    };
    const label = t(watch ? "Watch the rollout" : "Close");
    return h(
      "div.stack",
      {},
      outcomeView(done, outcome),
      h("footer", {}, button(label, close, { class: "primary", onmount: takeFocus })),
    );
  }
}
