// Where the user is. It is all in the address, so that a link shows a colleague the same.

/**
 * @import { Kind } from "../types.js"
 * @typedef {{app: string, env: string}} Where
 * @typedef {Where & {page: string, kind: Kind}} Route
 */
import { kindNamed } from "./tables.js";

/** @returns {Route} */
export function route() {
  const [page = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  const values = new URLSearchParams(query);
  const kind = kindNamed(values.get("kind")) ?? "flow";
  return { page, app: values.get("app") ?? "", env: values.get("env") ?? "", kind };
}

/** The address of here, but for `changes`. @param {Partial<Route>} changes */
export function link(changes) {
  const { page, ...rest } = { ...route(), ...changes };
  return `#/${page}?${query(rest)}`;
}

/** The path of a request about an app and environment. @param {string} path @param {Where} [where] */
export function here(path, { app, env } = route()) {
  return `layers/${encodeURIComponent(app)}/${path}?${query({ env })}`;
}

/** @param {Where} [where] */
export function placeName({ app, env } = route()) {
  return env ? `${app} / ${env}` : app;
}

/**
 * State such as a filter, of which each app and environment has its own.
 * @template T
 * @param {() => T} make
 * @returns {(part?: string) => T}
 */
export function perPlace(make) {
  /** @type {Map<string, T>} */
  const all = new Map();
  return (part = "") => {
    const one = all.get(here(part)) ?? make();
    all.set(here(part), one);
    return one;
  };
}

/** @param {Record<string, string>} values */
function query(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value));
}
