import { redraw } from "../ui/dom.js";
import { ask, Failure } from "./api.js";

const RETRY_AFTER = 2000;

/**
 * An answer of the server's that is kept fresh for as long as the page shows it. Through a failure
 * it keeps the last one.
 * @template T
 */
export class Remote {
  /** @type {T | null} */
  data = null;
  /** @type {Failure | null} */
  error = null;
  #path = "";
  #due = true;
  #requests = 0;

  /**
   * @param {number | null} every The pause between requests in milliseconds, or null to ask once.
   * @param {(data: T) => void} [received]
   */
  constructor(every, received) {
    this.every = every;
    this.received = received;
  }

  /** @param {string} path */
  read(path) {
    if (path !== this.#path) {
      this.#path = path;
      Object.assign(this, { data: null, error: null });
      this.expire();
    }
    if (this.#due && !(document.hidden && this.data)) void this.#load();
    return this.data;
  }

  /** Has the next `read` ask again, and disregards an answer that is on its way. */
  expire() {
    this.#due = true;
    this.#requests++;
  }

  async #load() {
    this.#due = false;
    const request = ++this.#requests;
    /** @type {T | Failure} */
    const answer = await ask(this.#path);
    if (request !== this.#requests) return;
    if (answer instanceof Failure) {
      this.error = answer;
    } else {
      Object.assign(this, { data: answer, error: null });
      this.received?.(answer);
    }
    redraw();
    const pause = this.error ? RETRY_AFTER : this.every;
    if (pause === null) return;
    setTimeout(() => {
      if (request === this.#requests) this.expire();
      redraw();
    }, pause);
  }
}
