// Answers of the server's that are kept fresh for as long as the page shows them.

import { redraw } from "../ui/dom.js";
import { blame, Failure, send } from "./api.js";

const RETRY_AFTER = 2000;
/** How many times its patience a request may take before it is made anew. */
const PATIENCES = 6;
/** A pause is at least this many times as long as the answer took, which spares a slow center. */
const REST = 2;

/** @typedef {{data: unknown, error: Failure | null, at: number, isOld: boolean}} Shown */

/** Those that the page has read in this drawing of it. @type {Set<Shown>} */
let shown = new Set();
let shownBefore = shown;

export function beginDrawing() {
  [shown, shownBefore] = [new Set(), shown];
}

/** How far all that the page has read so far can be trusted. */
export function freshness() {
  const all = [...shown];
  const errors = all.flatMap(({ data, error }) => (error && (data || error.isOutage) ? error : []));
  const old = all.filter(({ data, isOld }) => data && isOld);
  return {
    /** The failure that affects the page as a whole. */
    error: errors.find(({ type }) => type === "offline") ?? errors[0] ?? null,
    /** When the oldest of the answers came that are out of date, if any is. */
    since: old.length > 0 ? Math.min(...old.map(({ at }) => at)) : null,
    hasFailed: all.some(({ error }) => error),
    isLoading: all.some(({ data }) => !data),
  };
}

/**
 * Through a failure it keeps the last answer. One that is overdue counts as a failure.
 * @template T
 */
export class Remote {
  /** @type {T | null} */
  data = null;
  /** @type {Failure | null} */
  error = null;
  /** When the answer was last known to be right. */
  at = 0;
  #path = "";
  #query = "";
  /** @type {string | null} */
  #tag = null;
  #due = true;
  #pause = 0;
  #request = new AbortController();

  /**
   * @param {number | null} every The pause between requests in milliseconds, or null to ask once.
   * @param {{received?: (data: T) => void, patience?: number}} [options] An answer is overdue after
   *   `patience` milliseconds.
   */
  constructor(every, { received, patience = 3000 } = {}) {
    this.every = every;
    this.received = received;
    this.patience = patience;
  }

  get isOld() {
    const age = Date.now() - this.at;
    return this.error !== null || (this.every !== null && age > this.#pause + this.patience);
  }

  /**
   * What was not on the page a moment ago starts afresh, so nothing old passes for new.
   * @param {string} path
   * @param {object} [view] The part that is shown. While it changes, the last answer stays.
   */
  read(path, view) {
    const query = view ? `&view=${encodeURIComponent(JSON.stringify(view))}` : "";
    const isNew = path !== this.#path || !(shown.has(this) || shownBefore.has(this));
    if (isNew) [this.data, this.error, this.#tag] = [null, null, null];
    if (isNew || query !== this.#query) this.expire();
    [this.#path, this.#query] = [path, query];
    shown.add(this);
    if (this.#due && !(document.hidden && this.data)) void this.#load();
    return this.data;
  }

  /** Has the next `read` ask again, and disregards an answer that is on its way. */
  expire() {
    this.#due = true;
    this.#request.abort();
  }

  async #load() {
    this.#due = false;
    this.#request = new AbortController();
    const [{ signal }, began] = [this.#request, Date.now()];
    let isAnswered = false;
    const overdue = setTimeout(async () => {
      const failure = await blame();
      if (!isAnswered && !signal.aborted) this.error = failure;
      redraw();
    }, this.patience);
    const limit = AbortSignal.timeout(PATIENCES * this.patience);
    const request = { signal: AbortSignal.any([signal, limit]) };
    const answer = await send(this.#path + this.#query, request, this.#tag);
    isAnswered = true;
    clearTimeout(overdue);
    if (signal.aborted) return;
    if (answer instanceof Failure) {
      // Who is to blame for one that was given up is known already.
      if (!limit.aborted) this.error = answer;
    } else {
      const data = /** @type {T} */ (answer.data ?? this.data);
      [this.data, this.#tag, this.error, this.at] = [data, answer.tag, null, Date.now()];
      this.received?.(data);
    }
    redraw();
    if (this.every === null && !this.error) return;
    this.#pause = this.error ? RETRY_AFTER : Math.max(this.every ?? 0, REST * (Date.now() - began));
    setTimeout(() => {
      if (!signal.aborted) this.expire();
      redraw();
    }, this.#pause);
  }
}
