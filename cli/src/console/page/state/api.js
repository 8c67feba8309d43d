// Requests to the console's server.

import { recall, remember } from "./storage.js";

export const login = { token: recall("sessionStorage", "token"), needed: false };

export class Failure extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }

  get isOutage() {
    return this.code === "down" || this.code === "offline";
  }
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
      return new Failure("failed", `${response.status} ${await response.text()}`);
    }
    const answer = await response.json();
    return response.ok ? answer : new Failure(answer.code, answer.message);
  } catch (error) {
    return new Failure("offline", String(error));
  }
}
