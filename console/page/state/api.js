// Requests to the console's server.

/** @import { ApiError } from "../types.js" */
import { recall, remember } from "../browser/storage.js";

export const login = { token: recall("sessionStorage", "token"), needed: false };

export class Failure extends Error {
  /** @param {ApiError | {type: "failed" | "offline", message: string}} said */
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

/**
 * A GET, or with a body a POST. It never throws.
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<T | Failure>}
 */
export async function ask(path, body) {
  const headers = new Headers({ "content-type": "application/json" });
  if (login.token) headers.set("authorization", `Bearer ${login.token}`);
  try {
    const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
    const response = await fetch(`api/${path}`, { headers, ...request });
    if (response.status === 401) login.needed = true;
    if (response.headers.get("content-type") !== "application/json") {
      return new Failure({
        type: "failed",
        message: `${response.status} ${await response.text()}`,
      });
    }
    const answer = await response.json();
    return response.ok ? answer : new Failure(answer);
  } catch (error) {
    return new Failure({ type: "offline", message: String(error) });
  }
}
