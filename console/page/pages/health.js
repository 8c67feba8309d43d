// A rollout's changed rules and troubled resources: the canaries' figures beside the baseline's.

/**
 * @import { Assessment, Baseline, Outcomes, RolloutView } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Warning } from "../review/write.js"
 * @import { Column, Tone } from "../ui/parts.js"
 */
import { number, t } from "../language/index.js";
import { hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { badge, name, table } from "../ui/parts.js";

/** The worst first. @type {Record<Assessment["verdict"], [Tone, Phrase]>} */
const VERDICTS = {
  harm: ["bad", "harm"],
  unclear: ["warn", "may be harm"],
  widespread: ["warn", "worse everywhere"],
  "too-few-calls": ["warn", "too few calls"],
  "no-baseline": ["warn", "no baseline"],
  "no-shadow": ["plain", "not judged: Java has no shadow"],
  healthy: ["good", "healthy"],
  accepted: ["plain", "accepted"],
};

/** @type {Record<Baseline, Phrase>} */
const BASELINES = {
  "stable-instances": "against stable instances",
  before: "against the time before the rollout",
  "same-calls": "against the stable rules, on the same calls",
  undivided: "stable instances, against the time before the total was divided",
};

/** The worst that is known of a rollout's step. @param {RolloutView} view @returns {[Tone, Phrase]} */
export function verdict({ rollout: { health }, canaries }) {
  const all = [...health.rules, ...health.resources];
  const worst = Object.entries(VERDICTS).find(([name]) => all.some((one) => one.verdict === name));
  return canaries.total > 0 && health.reporting > 0 && worst ? worst[1] : ["warn", "no figures"];
}

/** Why a promotion would be a leap in the dark. The plan itself tells of harm. @param {RolloutView} view @param {boolean} isOld @returns {Warning[]} */
export function doubts(view, isOld) {
  const { rollout, canaries, concerns } = view;
  if (rollout.state !== "active") return [];
  /** @type {[boolean, Phrase, grave: boolean][]} */
  const all = [
    [rollout.shadow, "This is a shadow: no instance has enforced these rules yet.", true],
    [canaries.total === 0, "No live instance is known to run these rules.", true],
    [isOld, "The figures are out of date.", true],
    [
      concerns > 0 && verdict(view)[0] !== "bad",
      "The canaries have not shown that these rules are harmless.",
      false,
    ],
  ];
  return all.filter(([holds]) => holds).map(([, text, grave]) => ({ text: t(text), grave }));
}

/** @param {RolloutView} view */
export function healthTable({ rollout: { health, shadow }, assessed }) {
  const all = [...health.resources, ...health.rules];
  if (all.length === 0) return [];
  return [
    assessments(all, shadow),
    assessed > all.length && hint(t("and {n} more", { n: assessed - all.length })),
    hint(t("The canaries' figures in this step, with those of the stable rules in brackets.")),
  ];
}

/** @param {Assessment[]} all @param {boolean} shadow */
export function assessments(all, shadow) {
  /** @type {[Phrase, string, (figures: Outcomes) => string][]} */
  const columns = [
    ["Calls", "calls", ({ calls }) => number(calls)],
    [
      shadow ? "The candidate would block" : "Blocked",
      "blocks",
      (of) => share(of.blocked, of.calls),
    ],
  ];
  if (!shadow) {
    columns.push(["Errors", "errors", (of) => share(of.errors, of.tried)]);
    // The p95 stands in for the p99 where that is what went over its limit.
    const tail = all.some((one) => "excess" in one && one.excess.measure === "p95") ? "p95" : "p99";
    columns.push(["Median latency", "p50", ({ p50 }) => millis(p50)]);
    columns.push([`${tail} latency`, tail, (of) => millis(of[tail])]);
  }
  const rows = all.map((one) => {
    const [tone, verdict] = VERDICTS[one.verdict];
    const figures = columns.map(([, measure, show]) => {
      const style = { class: "excess" in one && one.excess.measure === measure && "error" };
      return h("span.pair", {}, h("b", style, show(one.canaries)), ` (${show(one.baseline)})`);
    });
    const what = h("div", {}, name(one.name), h("div.hint", {}, t(BASELINES[one.against])));
    return [what, badge(tone, t(verdict)), ...figures];
  });
  /** @type {Column[]} */
  const titles = columns.map(([title]) => [t(title)]);
  return table([[t("Rule or resource")], [t("Verdict")], ...titles], rows);
}

/** @param {number | null} time */
function millis(time) {
  return time === null ? "–" : `${number(time)} ms`;
}

/** @param {number} some @param {number} all */
function share(some, all) {
  return all > 0 ? `${number((100 * some) / all)}%` : "–";
}
