// The open rollouts, each with its canaries beside the rest, and how the last ones ended.

/**
 * @import { Failure, GuardRun, Kind, RolloutStatus, RolloutView, Selector, Summary } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { say, span, t, time } from "../language/index.js";
import { review } from "../review/review.js";
import { changeSlice } from "../rules/changes.js";
import { kindTitle } from "../rules/words.js";
import { Remote } from "../state/remote.js";
import { here, link, perPlace } from "../state/route.js";
import { mayWrite } from "../state/status.js";
import { recordTrends, trendOf } from "../state/trends.js";
import { chart } from "../ui/chart.js";
import { button, hint, row } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, empty, figure, names, notice, table } from "../ui/parts.js";
import { assessments, doubts, healthTable, verdict } from "./health.js";
import { mendingPage, problemView } from "./problems.js";

/** @type {Record<RolloutStatus["mover"], Phrase>} */
const MOVERS = { hand: "By hand", guard: "A guard", "lost-guard": "Nobody: its guard has gone" };

/** @type {Remote<RolloutView[]>} */
const live = new Remote(1000, { received: recordTrends });
/** @type {() => Partial<Record<Kind, Listing>>} */
const listings = perPlace(() => ({}));

/** @param {RolloutView} view */
function isOpen({ rollout }) {
  return rollout.state === "active" || rollout.state === "promoting";
}

/** @param {Summary} status */
export function rolloutsPage(status) {
  const all = live.read(here("rollouts"), listings());
  if (!all) return [awaited(live.error)];
  const cards = [
    ...all.filter(isOpen).map((view) => rolloutCard(view, status)),
    ...status.problems.flatMap((problem) => {
      const { layer, kind, code } = problem;
      if (layer || !kind || code !== "unreadable-rollout") return [];
      // An abort replaces a rollout document that cannot be read.
      return card(kindTitle(kind), problemView(problem), mayWrite() && row(abortButton(kind)));
    }),
  ];
  const edit = h("a", { href: link({ page: "rules" }) }, t("Edit the rules"));
  const how = h("p", {}, t("To start one, edit the rules and review your edits."));
  const ended = all.filter((view) => !isOpen(view));
  return [
    h("div.stack", {}, ended.map(guardsFailure)),
    h("div.stack", {}, cards),
    cards.length === 0 && card(null, empty(t("No rollout is open"), how, edit)),
    endedCard(ended),
  ];
}

/** @param {RolloutView} view @param {Summary} status */
function rolloutCard(view, { live, problems }) {
  const { kind, rollout, canaries, changes, run } = view;
  const own = problems.filter(
    (one) =>
      !one.layer &&
      one.kind === kind &&
      (mendingPage(one) === "rollouts" || one.type === "refused"),
  );
  const state = rollout.under_way
    ? badge("info", t(rollout.shadow ? "shadow" : rollout.state))
    : badge("warn", t("superseded"));
  const [tone, words] = verdict(view);
  const reach = live === null ? "–" : t("{some} of {n}", { some: canaries.total, n: live });
  listings()[kind] ??= new Listing();
  return h(
    "section.card",
    { key: rollout.id },
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, kindTitle(kind), state), hint(lastStep(rollout))),
      mayWrite() && actions(view),
    ),
    h("div.stack", {}, own.map(problemView), guardsFailure(view)),
    rollout.under_way && [
      h(
        "div.figures.words",
        {},
        figure(t("Verdict"), t(words), null, tone),
        figure(t("Instances in the rollout"), reach, names(canaries.items, canaries.total)),
        run && !run.failure ? progress(run) : figure(t("Moved by"), t(MOVERS[rollout.mover])),
      ),
      selection(rollout.selector),
      changeSlice(kind, changes, listings()[kind]),
      ...healthTable(view),
      trendChart(rollout),
    ],
  );
}

/** @param {RolloutView} view */
function actions(view) {
  const { kind, rollout } = view;
  const { labels, cidrs } = rollout.selector;
  const who = { labels: pairs(labels).join(", "), networks: cidrs.join(", ") };
  const canMove = rollout.under_way && rollout.state === "active";
  const evidence = () => {
    const now = live.data?.find((one) => one.rollout.id === rollout.id) ?? view;
    return { view: healthTable(now), warnings: doubts(now, live.isOld) };
  };
  const isProven = verdict(view)[0] === "good" && doubts(view, live.isOld).length === 0;
  return row(
    rollout.mover !== "guard" &&
      button(t("Guard…"), () => review(kind, "guard", { who }), { disabled: !canMove }),
    button(t("Widen…"), () => review(kind, "widen"), { disabled: !canMove }),
    button(t("Promote…"), () => review(kind, "promote", { evidence }), {
      class: isProven && "primary",
      disabled: !rollout.under_way,
    }),
    abortButton(kind, verdict(view)[0] === "bad"),
  );
}

/** @param {Kind} kind */
function abortButton(kind, isAdvised = false) {
  const style = isAdvised ? "primary danger" : "danger";
  return button(t("Abort…"), () => review(kind, "abort"), { class: style });
}

/** @param {Record<string, string>} labels */
function pairs(labels) {
  return Object.entries(labels).map((pair) => pair.join("="));
}

/** @param {Selector} selector */
function selection({ labels, cidrs }) {
  const tests = [...pairs(labels), ...cidrs];
  return tests.length > 0 && row(hint(t("Chosen among the instances with")), names(tests));
}

/** @param {GuardRun} run */
function progress({ step, steps, share, seconds_left: left, blind }) {
  const doing = blind
    ? t("The center does not answer, so this time does not count.")
    : left === null
      ? t("Waiting for the canaries")
      : left > 0
        ? t("Watching for another {time}", { time: span(left) })
        : t("Waiting for enough calls");
  const words = t("Step {step} of {steps}: {share}", {
    step,
    steps,
    share: share === "shadow" ? t("shadow") : share,
  });
  return figure(t("This console's guard"), words, doing, blind ? "warn" : "");
}

/** Why this console's guard stopped, unless that was someone's wish. @param {RolloutView} view */
function guardsFailure({ kind, run, rollout }) {
  const said = run?.failure;
  /** @type {Failure | null} */
  const why = said?.code === "aborted" ? Object(said.params) : null;
  if (!said || said.code === "promoted-elsewhere" || why?.failure === "taken-over") return null;
  const findings =
    why?.failure === "harm" ? [why.finding] : why?.failure === "unproven" ? why.findings : [];
  return notice(
    "bad",
    `${kindTitle(kind)} · ${t("The guard stopped the rollout")}`,
    h("p", {}, say(said)),
    findings.length > 0 && assessments(findings, rollout.shadow),
  );
}

/** @param {RolloutStatus} rollout */
function trendChart(rollout) {
  const trend = trendOf(rollout);
  const lines = [
    { label: t(rollout.shadow ? "Shadows" : "Canaries"), color: "canary", points: trend.canaries },
    { label: t("The stable rules"), color: "rest", points: trend.baseline },
  ];
  const marks = trend.steps.map(({ at, value }) => ({
    at,
    label: t("widened to {n}", { n: value }),
  }));
  return chart(t("Blocked among the calls of the changed rules"), lines, "%", marks);
}

/** @param {RolloutStatus} rollout */
function lastStep({ message, author, at }) {
  return [message, author, time(at)].filter(Boolean).join(" · ");
}

/** @param {RolloutView[]} ended */
function endedCard(ended) {
  const rows = ended.map(({ kind, rollout }) => {
    const state = badge(rollout.state === "promoted" ? "good" : "plain", t(rollout.state));
    return [kindTitle(kind), state, lastStep(rollout)];
  });
  return (
    rows.length > 0 &&
    card(t("Ended"), table([[t("Kind")], [t("Outcome")], [t("Last step")]], rows))
  );
}
