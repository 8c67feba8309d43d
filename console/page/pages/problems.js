/**
 * @import { Problem } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { fromServer, t } from "../language/index.js";
import { ABOUT } from "../rules/kinds.js";
import { h } from "../ui/dom.js";
import { names, notice } from "../ui/parts.js";

/** @type {Record<string, Phrase>} */
const TITLES = {
  invalid: "The stored document is not valid",
  "deleted-but-enforced": "Deleted, but still enforced",
  superseded: "An edit has overtaken the rollout",
  "no-canaries": "The rollout has no canaries",
  promoting: "The promotion is not finished",
  refused: "Instances refused a document",
  drift: "Instances run something else",
  "duplicate-id": "Processes share an id",
};

/** @param {Problem} problem */
export function problemView({ type, kind, instances, message }) {
  const title = [kind && t(ABOUT[kind].title), t(TITLES[type] ?? "Needs attention")];
  return notice(
    type === "invalid" || type === "refused" ? "bad" : "warn",
    title.filter(Boolean).join(" · "),
    h("p", {}, fromServer(message)),
    instances.length > 0 && names(instances),
  );
}
