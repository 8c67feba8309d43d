// Requests to the console's server. None throws, and none waits for ever.

/** @import { ApiError } from "../types.js" */
import { recall, remember } from "../browser/storage.js";

/** A little more than the server gives a request, in milliseconds. */
const LONGEST = 65_000;
/** What a proxy answers when the server behind it does not. */
const GATEWAY_ERRORS = [502, 503, 504];

export const login = { token: recall("sessionStorage", "token"), needed: false };

export class Failure extends Error {
  /** @param {ApiError | {type: "failed" | "offline" | "down", message: string, code?: undefined}} said */
  constructor(said) {
    super(said.message);
    this.type = said.type;
    this.said = said;
  }

  get isOutage() {
    return this.type === "down" || this.type === "offline";
  }
}

/** Signs in with the token in the address, if it has one, and takes it out of the address. */
export function signInFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  history.replaceState(null, "", location.pathname + location.search);
  // A header can hold nothing else.
  if (/^[ -~]+$/.test(token)) signIn(token);
  return true;
}

/** @param {string} token */
export function signIn(token) {
  Object.assign(login, { token, needed: false });
  remember("sessionStorage", "token", token);
}

export function signOut() {
  Object.assign(login, { token: null, needed: true });
  remember("sessionStorage", "token", null);
}

/**
 * A GET, or with a body a POST.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @param {number} [limit] In milliseconds.
 * @returns {Promise<T | Failure>}
 */
export async function ask(path, body, limit = LONGEST) {
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const answer = await send(path, { ...request, signal: AbortSignal.timeout(limit) });
  return answer instanceof Failure ? answer : /** @type {T} */ (answer.data);
}

/**
 * A request whose answer has no `data` if it would be the one that came with `tag`.
 * @param {string} path @param {RequestInit} request @param {string | null} [tag]
 * @returns {Promise<{data?: unknown, tag: string | null} | Failure>}
 */
export async function send(path, request, tag = null) {
  const [headers, token] = [new Headers({ "content-type": "application/json" }), login.token];
  if (token) headers.set("rulecast-token", token);
  if (tag) headers.set("if-none-match", tag);
  try {
    const response = await fetch(`api/${path}`, { headers, ...request });
    if (response.status === 304) return { tag };
    if (response.status === 401 && token === login.token) login.needed = true;
    if (response.headers.get("content-type") !== "application/json") {
      const type = GATEWAY_ERRORS.includes(response.status) ? "offline" : "failed";
      return new Failure({ type, message: `HTTP ${response.status} ${response.statusText}` });
    }
    const data = await response.json();
    return response.ok ? { data, tag: response.headers.get("etag") } : new Failure(data);
  } catch {
    return new Failure({ type: "offline", message: "" });
  }
}

/** Whose fault it is that an answer has not come: the server answers this without the center. */
export async function blame() {
  const answer = await ask("settings", undefined, 2000);
  return answer instanceof Failure ? answer : new Failure({ type: "down", message: "" });
}
