// Where the user is. It is all in the address, so that a link shows a colleague the same.

/**
 * @import { Kind } from "../types.js"
 * @typedef {{page: string, app: string, env: string, kind: Kind}} Route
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

/** The path of a request about the chosen app and environment. @param {string} path */
export function here(path) {
  const { app, env } = route();
  return `layers/${encodeURIComponent(app)}/${path}?${query({ env })}`;
}

/** @param {Record<string, string>} values */
function query(values) {
  return new URLSearchParams(Object.entries(values).filter(([, value]) => value));
}
