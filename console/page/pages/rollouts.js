// The open rollouts, each with its canaries beside the rest.

/** @import { Kind, KindStatus, RolloutStatus, FleetStatus } from "../types.js" */
import { t, time } from "../language/index.js";
import { review } from "../review/review.js";
import { changeList } from "../rules/changes.js";
import { kindTitle } from "../rules/words.js";
import { link } from "../state/route.js";
import { trendOf } from "../state/trends.js";
import { chart } from "../ui/chart.js";
import { button, hint, row } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, figure, names, table } from "../ui/parts.js";
import { healthTable } from "./health.js";
import { problemView } from "./problems.js";

const ROLLOUT_PROBLEMS = [
  "superseded",
  "harm",
  "lost-guard",
  "no-canaries",
  "promoting",
  "refused",
];
const SHARES = [25, 50, 100];

/** @type {Partial<Record<Kind, Listing>>} */
const listings = {};

/** @param {RolloutStatus | null} rollout */
export function isOpen(rollout) {
  return rollout?.state === "active" || rollout?.state === "promoting";
}

/** @param {FleetStatus} status */
export function rolloutsPage(status) {
  const cards = status.kinds.map((of) =>
    of.rollout && isOpen(of.rollout)
      ? rolloutCard(of.kind, of.rollout, status)
      : damaged(of, status),
  );
  const edit = h("a", { href: link({ page: "rules" }) }, t("Edit the rules"));
  const how = h("p", {}, t("To start one, review your edits and choose “Canaries first”."));
  return [
    ...cards,
    !cards.some(Boolean) && card(null, empty(t("No rollout is open"), how, edit)),
    ended(status),
  ];
}

/** @param {Kind} kind @param {RolloutStatus} rollout @param {FleetStatus} status */
function rolloutCard(kind, rollout, { instances, has_presence, problems }) {
  const { under_way: underWay, canaries, shadow, health } = rollout;
  const own = problems.filter(
    (one) => !one.layer && one.kind === kind && ROLLOUT_PROBLEMS.includes(one.type),
  );
  const share = `${SHARES.find((share) => (share * instances.length) / 100 > canaries.length) ?? 100}%`;
  const state = underWay
    ? badge("info", t(shadow ? "shadow" : rollout.state))
    : badge("warn", t("superseded"));
  const reach = has_presence
    ? t("{some} of {n}", { some: canaries.length, n: instances.length })
    : t("The instances are not known");
  listings[kind] ??= new Listing();
  const trend = trendOf(rollout);
  const lines = [
    { label: t(shadow ? "Shadows" : "Canaries"), color: "canary", points: trend.canaries },
    { label: t("The stable rules"), color: "rest", points: trend.baseline },
  ];
  const marks = trend.steps.map(({ at, value }) => ({
    at,
    label: t("widened to {n}", { n: value }),
  }));
  return h(
    "section.card",
    { key: rollout.id },
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, kindTitle(kind), state), hint(lastStep(rollout))),
      row(
        button(t("Widen…"), () => review(kind, "widen", { share }), {
          disabled: !underWay || rollout.state !== "active",
        }),
        button(t("Promote…"), () => review(kind, "promote"), {
          class: "primary",
          disabled: !underWay,
        }),
        button(t("Abort…"), () => review(kind, "abort"), { class: "danger" }),
      ),
    ),
    h("div.stack", {}, own.map(problemView)),
    underWay && [
      changeList(kind, rollout.changes, listings[kind]),
      h("div.figures", {}, figure(t("Instances in the rollout"), reach, names(canaries))),
      ...healthTable(health, shadow),
      chart(t("Blocked among the calls of the changed rules"), lines, "%", marks),
    ],
  );
}

/** @param {RolloutStatus} rollout */
function lastStep({ message, author, at }) {
  return [message, author, time(at)].filter(Boolean).join(" · ");
}

/** An abort replaces a rollout document that cannot be read. @param {KindStatus} of @param {FleetStatus} status */
function damaged({ kind }, { problems }) {
  const problem = problems.find(
    (one) => !one.layer && one.kind === kind && one.code === "unreadable-rollout",
  );
  const abort = button(t("Abort…"), () => review(kind, "abort"), { class: "danger" });
  return problem && card(kindTitle(kind), problemView(problem), row(abort));
}

/** @param {FleetStatus} status */
function ended({ kinds }) {
  const rows = kinds.flatMap(({ kind, rollout }) => {
    if (!rollout || isOpen(rollout)) return [];
    const state = badge(rollout.state === "promoted" ? "good" : "plain", t(rollout.state));
    return [[kindTitle(kind), state, lastStep(rollout)]];
  });
  return (
    rows.length > 0 &&
    card(t("Ended"), table([[t("Kind")], [t("Outcome")], [t("Last step")]], rows))
  );
}
