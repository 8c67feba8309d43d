// A rollout's changed rules and troubled resources: the canaries' figures beside the baseline's.

/**
 * @import { Assessment, Outcomes, Health } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Tone } from "../ui/parts.js"
 */
import { number, t } from "../language/index.js";
import { hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { badge, name, table } from "../ui/parts.js";

/** The worst come first, so the rest need no room. */
const LISTED = 50;

/** @type {Record<Assessment["verdict"], [Tone, Phrase]>} */
const VERDICTS = {
  harm: ["bad", "harm"],
  unclear: ["warn", "may be harm"],
  widespread: ["warn", "worse everywhere"],
  "too-few-calls": ["warn", "too few calls"],
  "no-baseline": ["warn", "no baseline"],
  accepted: ["plain", "accepted"],
  healthy: ["good", "healthy"],
};

/** @param {Health} health @param {boolean} shadow */
export function healthTable({ rules, resources }, shadow) {
  const all = [...resources, ...rules];
  /** @type {[Phrase, (figures: Outcomes) => string][]} */
  const columns = [
    ["Calls", ({ calls }) => number(calls)],
    [shadow ? "The candidate would block" : "Blocked", (of) => share(of.blocked, of.calls)],
  ];
  if (!shadow) {
    columns.push(["Errors", (of) => share(of.errors, of.tried)]);
    columns.push(["p99 latency", ({ p99 }) => (p99 === null ? "–" : `${number(p99)} ms`)]);
  }
  const rows = all.slice(0, LISTED).map((one) => {
    const [tone, verdict] = VERDICTS[one.verdict];
    const figures = columns.map(([, show]) =>
      h("span", {}, h("b", {}, show(one.canaries)), ` (${show(one.baseline)})`),
    );
    return [name(one.name), badge(tone, t(verdict)), ...figures];
  });
  /** @type {[string][]} */
  const titles = columns.map(([title]) => [t(title)]);
  return [
    table([[t("Rule or resource")], [t("Verdict")], ...titles], rows),
    all.length > LISTED && hint(t("and {n} more", { n: all.length - LISTED })),
    hint(t("The canaries' figures in this step, with those of the stable rules in brackets.")),
  ];
}

/** @param {number} some @param {number} all */
function share(some, all) {
  return all > 0 ? `${number((100 * some) / all)}%` : "–";
}
