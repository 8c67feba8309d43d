// What needs attention, each with the way to its mend.

/**
 * @import { Kind, ProblemType, ProblemView, Summary } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { say, t } from "../language/index.js";
import { review } from "../review/review.js";
import { kindTitle } from "../rules/words.js";
import { link, route } from "../state/route.js";
import { mayWrite } from "../state/status.js";
import { button, row } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { names, notice } from "../ui/parts.js";

/** @type {Record<ProblemType, Phrase>} */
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
  futile: "Some rules cannot work",
  "duplicate-id": "Processes share an id",
};

/** @satisfies {Record<string, Phrase>} */
const POINTERS = /** @type {const} */ ({
  rules: "See the rules",
  rollouts: "See the rollout",
  switches: "See the switches",
  history: "See the history",
});

/** The page on which a problem is mended, by its code or else its type. @type {Record<string, keyof typeof POINTERS>} */
const MENDED_ON = {
  "unreadable-rollout": "rollouts",
  "switches-lost": "switches",
  "other-switches": "switches",
  "switches-ignored": "switches",
  invalid: "rules",
  "deleted-but-enforced": "rules",
  split: "rules",
  futile: "rules",
  refused: "rules",
  "switched-off": "switches",
  superseded: "rollouts",
  harm: "rollouts",
  "lost-guard": "rollouts",
  "no-canaries": "rollouts",
  promoting: "rollouts",
  drift: "history",
};

/** @type {ProblemType[]} */
const GRAVE = ["invalid", "deleted-but-enforced", "split", "switched-off", "harm", "refused"];

const LOSSES = ["lost-but-recorded", "lost-and-unrecorded"];

/**
 * The problems which say that a key is gone or broken, while its rules are enforced.
 * @param {Summary} status @param {Kind} kind @param {string | null} [layer] Null for the app's own.
 */
export function lossesOf({ problems }, kind, layer = null) {
  return problems.filter(
    (one) => one.layer === layer && one.kind === kind && LOSSES.includes(one.code),
  );
}

/** @param {ProblemView} problem */
export function mendingPage({ code, type }) {
  return MENDED_ON[code] ?? MENDED_ON[type];
}

/** @param {ProblemView} problem */
export function toneOf({ type }) {
  return GRAVE.includes(type) ? "bad" : type === "no-presence" ? "plain" : "warn";
}

/** @param {ProblemView} problem */
export function problemTitle({ type, code, layer, kind }) {
  const title = code === "switches-lost" ? "The stored switches are lost" : TITLES[type];
  return [layer, kind && kindTitle(kind), t(title)].filter(Boolean).join(" · ");
}

/** @param {ProblemView} problem */
export function problemView(problem) {
  const { layer, kind, instances, concerned } = problem;
  const [page, now] = [mendingPage(problem), route()];
  const href = page && link({ page, app: layer ?? now.app, kind: kind ?? now.kind });
  const mends = [
    mayWrite() && !layer && restoring(problem),
    page && href !== link({}) && h("a", { href }, t(POINTERS[page])),
  ];
  return notice(
    toneOf(problem),
    problemTitle(problem),
    h("p", {}, say(problem)),
    concerned > 0 && names(instances, concerned),
    mends.some(Boolean) && row(mends),
  );
}

/** The button that brings back a lost key. @param {ProblemView} problem */
function restoring({ code, params, kind }) {
  if (!kind) return null;
  if (code === "lost-and-unrecorded") {
    return button(t("Restore from an instance…"), () => review(kind, "restore"));
  }
  const back = () => review(kind, "rollback", { to: Object(params).number });
  return code === "lost-but-recorded" && button(t("Put it back…"), back);
}
