// The review of a change to one document: publishing, each step of a rollout, and going back.

/**
 * @import { Kind, Pace, Proposal, Who } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Draft } from "../state/draft.js"
 * @import { Child } from "../ui/dom.js"
 * @import { Fields } from "./fields.js"
 * @import { Subject, Warning } from "./write.js"
 * @typedef {keyof typeof ACTIONS} Action
 */

/**
 * @typedef {object} Details
 * @property {Draft} [draft]
 * @property {number} [to] The version to go back to.
 * @property {Partial<Who>} [who]
 * @property {() => {view: Child[], warnings: Warning[]}} [evidence] What the plan does not say, such as how a rollout is going.
 */
import { recall, remember } from "../browser/storage.js";
import { say, t } from "../language/index.js";
import { changeList } from "../rules/changes.js";
import { fault, kindTitle } from "../rules/words.js";
import { here, placeName } from "../state/route.js";
import { hint, tick } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { names } from "../ui/parts.js";
import { Write } from "./write.js";

/** @satisfies {Record<string, Subject<Proposal>["words"]>} */
const ACTIONS = /** @type {const} */ ({
  publish: { verb: "Publish", done: "Published" },
  guard: { verb: "Start the guard", done: "The guard has started", watch: true },
  start: { verb: "Start the rollout", done: "The rollout has started", watch: true },
  shadow: { verb: "Start the shadow", done: "The shadow has started", watch: true },
  widen: { verb: "Widen", done: "Widened" },
  promote: { verb: "Promote", done: "Promoted" },
  abort: { verb: "Abort", done: "Aborted", danger: true },
  rollback: { verb: "Roll back", done: "Rolled back" },
  restore: { verb: "Restore", done: "Restored from an instance" },
});

/** @type {[Action, Phrase, Phrase][]} */
const RELEASES = [
  ["publish", "Everyone at once", "Replaces the stored rules."],
  ["guard", "Under a guard", "Step by step, and taken back if it does harm."],
  ["start", "Canaries first", "Some instances enforce the new rules."],
  ["shadow", "As a shadow", "Some only count what would be blocked."],
];

/** The shares that widening tries in turn, until one adds an instance. */
const SHARES = ["10%", "25%", "50%", "100%"];
const GRAVE_NOTES = ["removes-every-rule", "against-unknown", "shows-harm"];
const WARNINGS_LISTED = 5;

/** @param {Kind} kind @param {Action} action @param {Details} [details] */
export function review(kind, action, details = {}) {
  openDialog(new Write(new Review(kind, action, details)));
}

/** @implements {Subject<Proposal>} */
class Review {
  /** @type {Pace} */
  #pace = {
    steps: "shadow,1,25%,100%",
    bake: "2m",
    wait: "",
    calls: "",
    blocks: "",
    errors: "",
    latency: "",
    accepted: "",
  };
  #listing = new Listing();
  #paceKey;
  #suggestions;
  #who;
  #edit;

  /** @param {Kind} kind @param {Action} action @param {Details} details */
  constructor(kind, action, details) {
    const { draft, who } = details;
    this.kind = kind;
    this.path = kind;
    this.action = action;
    this.details = details;
    this.note = draft ?? { message: "" };
    this.title = [t(draft ? "Review" : ACTIONS[action].verb), kindTitle(kind), placeName()].join(
      " · ",
    );
    this.#edit = draft && { text: draft.text, base: draft.base?.digest };
    this.#paceKey = `pace:${here(kind)}`;
    // Taking over an open rollout goes on at the pace of this tab's last guard.
    if (!draft)
      Object.assign(this.#pace, JSON.parse(recall("sessionStorage", this.#paceKey) ?? "{}"));
    this.#suggestions = action === "widen" ? SHARES : [];
    this.#who = {
      share: this.#suggestions[0] ?? "1",
      labels: "",
      networks: "",
      instances: "",
      ...who,
    };
  }

  get words() {
    return ACTIONS[this.action];
  }

  change() {
    const { action, details } = this;
    return { action, to: details.to, edit: this.#edit, who: this.#who, pace: this.#pace };
  }

  /** @param {Proposal} proposal */
  improve({ plan }) {
    const [tried, next] = this.#suggestions;
    const goesOn = plan.affected.length === 0 && tried === this.#who.share && next !== undefined;
    this.#suggestions = goesOn ? this.#suggestions.slice(1) : [];
    if (goesOn) this.#who.share = next;
    return goesOn;
  }

  async written() {
    if (this.action === "publish") await this.details.draft?.published();
    if (this.action === "guard")
      remember("sessionStorage", this.#paceKey, JSON.stringify(this.#pace));
    else if (this.details.draft) remember("sessionStorage", this.#paceKey, null);
  }

  async overtaken() {
    await this.details.draft?.refresh();
    return !this.details.draft?.edited;
  }

  /** @param {Fields} fields */
  controls(fields) {
    const selects = ["guard", "start", "shadow", "widen"].includes(this.action);
    return [
      this.details.draft && this.#releases(fields),
      this.action === "guard" && this.#paceFields(fields),
      selects && this.#whoFields(fields),
    ];
  }

  /** @param {Fields} fields */
  #releases(fields) {
    const choices = RELEASES.map(([action, label, help]) => {
      const choose = () => {
        this.action = action;
        fields.changed(false);
      };
      const words = h("span", {}, h("b", {}, t(label)), hint(t(help)));
      const props = { type: "radio", name: "release", value: action };
      return tick(words, this.action === action, choose, props);
    });
    return h("div.choices", { role: "radiogroup", "aria-label": t("How to release it") }, choices);
  }

  /** @param {Fields} fields */
  #whoFields(fields) {
    const who = this.#who;
    return h(
      "div.fields.narrow",
      {},
      this.action !== "guard" && fields.text(who, "share", "How many", { example: "2, 25%" }),
      fields.text(who, "labels", "With the labels", { example: "zone=a" }),
      fields.text(who, "networks", "In the networks", { example: "10.0.1.0/24" }),
      fields.text(who, "instances", "And these, by id", { example: "web-1, web-2" }),
    );
  }

  /** @param {Fields} fields */
  #paceFields(fields) {
    const pace = this.#pace;
    return h(
      "div.fields.thirds",
      {},
      fields.text(pace, "steps", "Steps"),
      fields.text(pace, "bake", "Watch each for"),
      fields.text(pace, "wait", "Then wait for calls up to", { example: "10m" }),
      fields.text(pace, "blocks", "More blocks, in points", {
        placeholder: "5",
        help: "For one rule alone: refund=100",
      }),
      fields.text(pace, "errors", "More errors, in points", { placeholder: "2" }),
      fields.text(pace, "latency", "Times the latency", { placeholder: "2" }),
      fields.text(pace, "calls", "Calls that are enough", { example: "20" }),
      fields.text(pace, "accepted", "May have too few calls", { example: "refund" }),
    );
  }

  /** @param {Proposal} proposal */
  describe({ empty, plan: { changes, affected, live } }) {
    const reach = t("Affects {some} of {n} instance|Affects {some} of {n} instances", {
      some: affected.length,
      n: live,
    });
    const tally = [...Map.groupBy(changes, ({ change }) => change)].map(
      ([change, some]) => `${t(change)} ${some.length}`,
    );
    return [
      affected.length > 0 && h("p.row", {}, h("b", {}, reach), names(affected)),
      h("div.stack", {}, this.details.evidence?.().view),
      h(
        "h3",
        {},
        changes.length === 0 && !empty && ["rollback", "restore"].includes(this.action)
          ? t("The key gets the rules that the instances enforce")
          : t("{n} change|{n} changes", { n: changes.length }),
        tally.length > 1 && hint(` ${tally.join(" · ")}`),
      ),
      changeList(this.kind, changes, this.#listing),
    ];
  }

  /** @param {Proposal} proposal @returns {Warning[]} */
  warnings({ plan, warnings }) {
    const more = warnings.length - WARNINGS_LISTED;
    // The editor shows a deleted key as empty, so its rules go without anyone removing them.
    const dropsUnseen =
      this.details.draft && !plan.base && plan.changes.some(({ change }) => change === "removed");
    const unseen = t(
      "This removes rules that are still enforced. To keep them, put the key back first.",
    );
    return [
      ...(dropsUnseen ? [{ text: unseen, grave: true }] : []),
      ...(this.details.evidence?.().warnings ?? []),
      ...plan.notes.map((note) => ({ text: say(note), grave: GRAVE_NOTES.includes(note.code) })),
      ...warnings
        .slice(0, WARNINGS_LISTED)
        .map((warning) => ({ text: fault({ ...warning, position: null }, this.kind) })),
      ...(more > 0 ? [{ text: t("and {n} more", { n: more }) }] : []),
    ];
  }
}
