/**
 * @import { Problem } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { say, t } from "../language/index.js";
import { kindTitle } from "../rules/words.js";
import { h } from "../ui/dom.js";
import { names, notice } from "../ui/parts.js";

/** @type {Record<Problem["type"], Phrase>} */
const TITLES = {
  invalid: "The stored document is not valid",
  "deleted-but-enforced": "Deleted, but still enforced",
  "switched-off": "Rules are switched off",
  superseded: "An edit has overtaken the rollout",
  harm: "The rollout does harm",
  "lost-guard": "The rollout's guard has gone",
  "no-canaries": "The rollout has no canaries",
  promoting: "The promotion is not finished",
  refused: "Instances refused a document",
  drift: "Instances run something else",
  split: "The fleet is split",
  store: "The center needs attention",
  unsaved: "Instances cannot write snapshots",
  "unreadable-records": "Some records cannot be read",
  "no-presence": "The instances are not known",
  "fleet-limit": "A fleet-wide limit is not held as it should be",
  "duplicate-id": "Processes share an id",
};

/** @param {Problem} problem */
export function problemView(problem) {
  const { type, layer, kind, instances } = problem;
  const title = [layer, kind && kindTitle(kind), t(TITLES[type])];
  return notice(
    ["invalid", "harm", "refused"].includes(type) ? "bad" : "warn",
    title.filter(Boolean).join(" · "),
    h("p", {}, say(problem)),
    instances.length > 0 && names(instances),
  );
}
