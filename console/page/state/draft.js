// A user's edits of one document, and the version that they began on.

import { recall, remember } from "../browser/storage.js";
/** @import { Comparison, Kind, Reading, Rule, Side, FleetStatus, Stored } from "../types.js" */
import { dialogIsOpen } from "../ui/dialog.js";
import { redraw } from "../ui/dom.js";
import { ask, Failure } from "./api.js";
import { here } from "./route.js";

/** How long typing must pause before the text is checked, in milliseconds. */
const PAUSE = 250;

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** The draft of this kind for the chosen app and environment. @param {Kind} kind */
export function draftOf(kind) {
  const draft = drafts.get(here(kind)) ?? new Draft(kind);
  drafts.set(here(kind), draft);
  return draft;
}

/** On any page, edits stop being edits once a promotion has stored them. @param {FleetStatus} status */
export function followEditedDrafts(status) {
  for (const { kind } of status.kinds) if (draftOf(kind).edited) draftOf(kind).follow(status);
}

export function anyDraftIsEdited() {
  return [...drafts.values()].some((draft) => draft.edited);
}

export class Draft {
  /** @type {Stored | null} */
  base = null;
  text = "";
  /** Of the text as it was last checked. @type {Reading | null} */
  reading = null;
  /** Set once someone else has replaced the base. @type {Comparison | null} */
  conflict = null;
  /** @type {Failure | null} */
  error = null;
  /** Why, for the history. */
  message = "";
  #checked = "";
  #timer = 0;
  #refreshing = false;
  /** @type {FleetStatus | null} */
  #followed = null;
  #paths;

  /** @param {Kind} kind */
  constructor(kind) {
    this.kind = kind;
    this.#paths = {
      document: here(`${kind}/document`),
      check: here(`${kind}/check`),
      compare: here(`${kind}/compare`),
    };
    const kept = recall("sessionStorage", this.#paths.document);
    if (!kept) return;
    Object.assign(this, JSON.parse(kept));
    void this.check();
  }

  get edited() {
    return this.base !== null && this.text !== this.base.text;
  }

  /** Whether `reading` is that of the present text. */
  get isChecked() {
    return this.#checked === this.text;
  }

  /** @param {string} text */
  type(text) {
    this.text = text;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), PAUSE);
  }

  async check() {
    const text = this.text;
    this.#keep();
    const reading = await this.#read(text);
    if (reading && text === this.text) this.#set(text, reading);
    redraw();
  }

  /** Takes the rules from a form, if the server reads them. @param {Rule[]} rules */
  async replaceRules(rules) {
    const text = JSON.stringify(rules);
    const reading = await this.#read(text);
    if (!reading) return;
    if (this.base && reading.plain === this.base.reading.plain) this.#adopt(this.base);
    else this.#set(reading.plain ?? text, reading);
    // The places in those warnings are in the text that was sent.
    if (reading.warnings.length > 0) await this.check();
  }

  discard() {
    const latest = this.conflict?.stored ?? this.base;
    if (latest) this.#adopt(latest);
  }

  /** Goes on from the version that the conflict showed, so that publishing undoes its changes. */
  overrule() {
    Object.assign(this, { base: this.conflict?.stored ?? this.base, conflict: null });
    this.#keep();
  }

  /**
   * Makes the edits again on the stored version, or gives the conflicts that the choices leave open.
   * @param {Record<string, Side>} choices
   */
  async merge(choices) {
    const text = this.text;
    await this.#compare(choices);
    if (!this.conflict || this.error || text !== this.text) return [];
    const { stored, merged, conflicts } = this.conflict;
    const reading = merged && (await this.#read(merged));
    if (reading && text === this.text) {
      Object.assign(this, { base: stored, conflict: null });
      this.#set(merged, reading);
    }
    return conflicts;
  }

  /** Notices when the stored version is no longer the one that it knows. @param {FleetStatus} status */
  follow(status) {
    if (status === this.#followed || this.#refreshing || dialogIsOpen()) return;
    this.#followed = status;
    const version = status.kinds.find(({ kind }) => kind === this.kind)?.stored?.version;
    const known = this.conflict?.stored ?? this.base;
    if (!known || known.digest?.slice(0, version?.length) !== version) void this.refresh();
    else if (this.error && !this.isChecked) void this.check();
    else if (this.error?.isOutage) this.error = null;
  }

  async refresh() {
    this.#refreshing = true;
    await (this.edited ? this.#compare() : this.#load());
    this.#refreshing = false;
    redraw();
  }

  /**
   * An answer, or null with the failure in `error`.
   * @template T
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<T | null>}
   */
  async #ask(path, body) {
    /** @type {T | Failure} */
    const answer = await ask(path, body);
    this.error = answer instanceof Failure ? answer : null;
    return answer instanceof Failure ? null : answer;
  }

  /** @param {string} text @returns {Promise<Reading | null>} */
  #read(text) {
    return this.#ask(this.#paths.check, { text });
  }

  async #load() {
    /** @type {Stored | null} */
    const stored = await this.#ask(this.#paths.document);
    // An open form is about a rule of the version that the page shows.
    if (stored && !this.edited && !dialogIsOpen()) this.#adopt(stored);
  }

  /** @param {Record<string, Side>} [choices] */
  async #compare(choices) {
    const text = this.text;
    const base = this.base?.digest ? this.base.text : null;
    /** @type {Comparison | null} */
    const found = await this.#ask(this.#paths.compare, { base, text, choices });
    if (!found) return;
    if (found.stored.digest === this.base?.digest) this.conflict = null;
    else if (found.holds_draft && text === this.text) this.#adopt(found.stored);
    else this.conflict = found;
  }

  /** @param {Stored} stored */
  #adopt(stored) {
    Object.assign(this, { base: stored, conflict: null, message: "" });
    this.#set(stored.text, stored.reading);
  }

  /** @param {string} text @param {Reading} reading */
  #set(text, reading) {
    Object.assign(this, { text, reading });
    this.#checked = text;
    this.#keep();
  }

  /** Lets the edits survive a reload of the page. */
  #keep() {
    const kept = this.edited ? JSON.stringify({ base: this.base, text: this.text }) : null;
    remember("sessionStorage", this.#paths.document, kept);
  }
}
