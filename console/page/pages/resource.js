// One resource's traffic, in a dialog, and the step from it to a rule.

/** @import { Blocks, Counts, Figures, ResourceTraffic } from "../types.js" */
import { number, t } from "../language/index.js";
import { review } from "../review/review.js";
import { reviewSwitch } from "../review/switch.js";
import { RuleForm } from "../rules/form.js";
import { kindTitle, summary } from "../rules/words.js";
import { draftOf } from "../state/draft.js";
import { rulesOf } from "../state/lines.js";
import { link } from "../state/route.js";
import { liveStatus, mayWrite } from "../state/status.js";
import { isPlain, kindNamed } from "../state/tables.js";
import { liveTraffic, samples, trafficIsOld, trafficView } from "../state/traffic.js";
import { chart } from "../ui/chart.js";
import { button, hint } from "../ui/controls.js";
import { closeDialog, openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { awaited, figure, name, table } from "../ui/parts.js";
import { lossesOf } from "./problems.js";

/** What a peak is multiplied by, as `rulecast suggest` does. */
const HEADROOM = 1.5;
/** The names under which an instance counts many others. No rule can limit them. */
const CATCH_ALLS = ["(unknown)", "(overflow)"];

/** @param {string} resource */
export function openResource(resource) {
  trafficView().chosen = resource;
  openDialog({ title: resource, view: () => resourceView(resource) });
}

/** @param {string} resource */
function resourceView(resource) {
  const chosen = liveTraffic.data?.chosen?.resource === resource ? liveTraffic.data.chosen : null;
  const more = chosen ? chosen.blocks.total - chosen.blocks.items.length : 0;
  const off = button(t("Switch off…"), () => reviewSwitch(true, { resource }), { class: "danger" });
  return h(
    "div.stack",
    {},
    chosen ? h("div.figures", {}, callFigures(chosen.counts)) : awaited(liveTraffic.error),
    callsChart(resource),
    chosen?.blocks.total ? blocksTable(chosen.blocks.items) : null,
    more > 0 && hint(t("and {n} more", { n: more })),
    h(
      "footer",
      {},
      mayWrite() && off,
      chosen && limitButton(chosen),
      button(t("Close"), closeDialog, { class: "primary", autofocus: true }),
    ),
  );
}

/** @param {Figures} figures */
export function callFigures({ second }) {
  const now = (/** @type {string} */ value) => (trafficIsOld() ? "–" : value);
  return [
    figure(t("Passed a second"), now(number(second.passed)), null, "passed"),
    figure(t("Blocked a second"), now(number(second.blocked)), null, "blocked"),
    figure(t("Response time"), now(responseTime(second))),
  ];
}

/** @param {Counts} counts */
export function responseTime({ completed, rt_micros: micros }) {
  return completed ? `${number(micros / completed / 1000)} ms` : "–";
}

/** @param {string | null} resource Or null for all. */
export function callsChart(resource) {
  /** @param {"passed" | "blocked"} what */
  const points = (what) =>
    samples().flatMap(({ at, calls }) => {
      const value = calls.get(resource)?.[what];
      return value === undefined ? [] : { at, value };
    });
  const lines = [
    { label: t("Passed"), color: "passed", points: points("passed") },
    { label: t("Blocked"), color: "blocked", points: points("blocked") },
  ];
  return chart(
    t("Calls a second: {resource}", { resource: resource ?? t("all resources") }),
    lines,
    "",
  );
}

/** @param {Blocks[]} all */
export function blocksTable(all) {
  const rows = all.map(({ resource, origin, cause, rule, last_minute }) => {
    const kind = kindNamed(cause);
    const by =
      kind && rule
        ? `${kindTitle(kind)} · ${summary(kind, rule)}`
        : cause === "java"
          ? t("Java does not say which")
          : cause;
    return [
      name(resource),
      origin === null ? hint(t("unknown")) : name(origin),
      by,
      trafficIsOld() ? "–" : number(last_minute),
    ];
  });
  return table([[t("Resource")], [t("Caller")], [t("Rule")], [t("Blocked/min"), "end"]], rows);
}

/** @param {ResourceTraffic} row @param {string} [style] */
export function limitButton(row, style) {
  const props = { key: row.resource, class: style, "aria-label": `${t("Limit…")} ${row.resource}` };
  return (
    mayWrite() && !CATCH_ALLS.includes(row.resource) && button(t("Limit…"), () => limit(row), props)
  );
}

/** Opens the resource's plain flow rule, or a new one, with a suggested threshold. @param {ResourceTraffic} row */
async function limit({ resource, counts: { peak } }) {
  closeDialog();
  const [draft, from] = [draftOf("flow"), location.hash];
  await draft.refresh();
  await draft.settle();
  if (location.hash !== from) return;
  const lines = draft.reading?.lines;
  // A lost key reads as no rules, so one more would replace all that are enforced.
  const isLost = liveStatus.data && lossesOf(liveStatus.data, "flow").length > 0;
  if (!lines || isLost || draft.conflict || draft.error) {
    location.hash = link({ page: "rules", kind: "flow" });
    return;
  }
  const index = rulesOf(lines).findIndex(
    (rule) => rule.resource === resource && isPlain("flow", rule),
  );
  const count = Math.ceil(peak * HEADROOM);
  const advice =
    peak > 0
      ? t(
          "The busiest instance had {peak} calls in a second of the last minute. {n} is {factor} times that.",
          { peak, n: count, factor: HEADROOM },
        )
      : t("The last minute's calls suggest no threshold.");
  const proposed = peak > 0 ? { resource, count } : { resource };
  const text = t("This also publishes your earlier edits of the flow rules.");
  const warnings = draft.edited ? [{ text, grave: true }] : [];
  const evidence = () => ({ view: [], warnings });
  const saved = () => draft.edited && review("flow", "publish", { draft, evidence });
  openDialog(new RuleForm(draft, index < 0 ? null : index, { proposed, advice, saved }));
}
