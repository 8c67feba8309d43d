// A user's edits of one document, and the version that they began on.

/**
 * @import { Comparison, Kind, Reading, Side, Stored, Summary } from "../types.js"
 * @import { Where } from "./route.js"
 */
import { recallAll, remember } from "../browser/storage.js";
import { dialogIsOpen } from "../ui/dialog.js";
import { redraw } from "../ui/dom.js";
import { ask, Failure } from "./api.js";
import { textOf } from "./lines.js";
import { here, route } from "./route.js";

/** In milliseconds: how long typing must pause before the text is checked, how long an answer may take, and when it is asked for again. */
const [PAUSE, PATIENCE, RETRY_AFTER] = [250, 20_000, 1000];
const UNDO_STEPS = 20;
const KEPT_AS = "draft:";

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** The draft of this kind for the chosen app and environment. @param {Kind} kind @param {Where} [where] */
export function draftOf(kind, { app, env } = route()) {
  const key = here(kind, { app, env });
  const draft = drafts.get(key) ?? new Draft(kind, { app, env });
  drafts.set(key, draft);
  return draft;
}

/** On any page, edits stop being edits once a promotion has stored them. @param {Summary} status */
export function followEditedDrafts(status) {
  for (const { kind } of status.kinds) if (draftOf(kind).edited) draftOf(kind).follow(status);
}

/** Of every app and environment. */
export function editedDrafts() {
  return [...drafts.values()].filter((draft) => draft.edited);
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
  /** @type {string | null} */
  #checked = null;
  #timer = 0;
  #refreshing = false;
  /** @type {{status: Summary | null, at: number}} */
  #followed = { status: null, at: 0 };
  /** The text before each change that a form or a removal made. @type {string[]} */
  #earlier = [];
  #paths;

  /** @param {Kind} kind @param {Where} where */
  constructor(kind, where) {
    this.kind = kind;
    this.where = where;
    this.#paths = {
      document: here(`${kind}/document`, where),
      check: here(`${kind}/check`, where),
      compare: here(`${kind}/compare`, where),
    };
  }

  get edited() {
    return this.base !== null && this.text !== this.base.text;
  }

  get canUndo() {
    return this.#earlier.length > 0;
  }

  /** Whether `reading` is that of the present text. */
  get isChecked() {
    return this.#checked === this.text;
  }

  /** @param {string} text */
  type(text) {
    [this.text, this.#earlier] = [text, []];
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.settle(), PAUSE);
  }

  /** Keeps the text, and has it read unless it has been. */
  async settle() {
    const text = this.text;
    this.#keep();
    if (this.isChecked) return;
    const reading = await this.#read(text);
    if (reading && text === this.text) this.#set(text, reading);
    redraw();
  }

  /**
   * Takes the rules from a form or a removal, if they are still wanted once the server has read them.
   * @param {string[]} lines @param {() => boolean} [isWanted]
   */
  async replaceRules(lines, isWanted = () => true) {
    const [before, text] = [this.text, textOf(lines)];
    const reading = await this.#read(text);
    if (!reading || !isWanted()) return;
    this.#earlier = [...this.#earlier.slice(1 - UNDO_STEPS), before];
    const [base, plain] = [this.base, reading.lines && textOf(reading.lines)];
    if (base?.reading.lines && plain === textOf(base.reading.lines)) this.#adopt(base);
    // The places in warnings are in the text that was sent.
    else this.#set(reading.warnings.length > 0 ? text : (plain ?? text), reading);
  }

  async undo() {
    const text = this.#earlier.at(-1);
    const reading = text && (await this.#read(text));
    if (!reading || text !== this.#earlier.at(-1)) return;
    this.#earlier.pop();
    this.#set(text, reading);
  }

  /** The edits have been written, so whatever is stored now is no conflict with them. */
  async published() {
    /** @type {Stored | null} */
    const stored = await this.#ask(this.#paths.document);
    if (stored) return this.#adopt(stored);
    Object.assign(this, { base: null, reading: null, conflict: null });
    this.#keep();
  }

  discard() {
    const latest = this.conflict?.stored ?? this.base;
    if (latest) this.#adopt(latest);
  }

  /** Goes on from the version that the conflict showed, so that publishing undoes its changes. */
  overrule() {
    if (this.conflict) this.#rebase(this.conflict.stored);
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
    const reading = merged && (await this.#read(textOf(merged)));
    if (reading && text === this.text) {
      this.#rebase(stored);
      this.#set(textOf(merged), reading);
    }
    return conflicts;
  }

  /** Notices when the stored version is no longer the one that it knows. @param {Summary} status */
  follow(status) {
    const isNews = status !== this.#followed.status || Date.now() - this.#followed.at > RETRY_AFTER;
    if (!isNews || this.#refreshing || dialogIsOpen()) return;
    this.#followed = { status, at: Date.now() };
    const version = status.kinds.find(({ kind }) => kind === this.kind)?.stored?.version;
    const known = this.conflict?.stored ?? this.base;
    if (!known || known.digest?.slice(0, version?.length) !== version) void this.refresh();
    else if ((this.error || !this.reading) && !this.isChecked) void this.settle();
    else if (this.error?.isOutage) this.error = null;
  }

  async refresh() {
    this.#refreshing = true;
    await (this.edited ? this.#compare() : this.#load());
    if (!this.reading && this.base) await this.settle();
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
    const answer = await ask(path, body, PATIENCE);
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
    this.message = "";
    this.#set(this.#rebase(stored), stored.reading);
  }

  /** Goes on from a stored version, and gives its text. A long one comes as its rules alone. @param {Stored} stored */
  #rebase(stored) {
    const text = stored.text ?? textOf(stored.reading.lines ?? []);
    [this.base, this.conflict, this.#earlier] = [{ ...stored, text }, null, []];
    return text;
  }

  /** @param {string} text @param {Reading} reading */
  #set(text, reading) {
    Object.assign(this, { text, reading });
    this.#checked = text;
    this.#keep();
  }

  /** Lets the edits survive a reload of the page. */
  #keep() {
    const { kind, where, base, text } = this;
    const kept = this.edited ? JSON.stringify({ kind, where, base, text }) : null;
    remember("sessionStorage", KEPT_AS + this.#paths.document, kept);
  }
}

for (const kept of recallAll("sessionStorage", KEPT_AS)) {
  const { kind, where, base, text } = JSON.parse(kept);
  Object.assign(draftOf(kind, where), { base, text });
}
