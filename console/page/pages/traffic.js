// Live calls by resource, summed over the instances; who is blocked; and the rules that no call has
// reached.

/**
 * @import { AgentRole, Order, ResourceTraffic, Silence, Summary, TrafficView, UnreachedRule } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Column } from "../ui/parts.js"
 */
import { number, t } from "../language/index.js";
import { kindTitle, subject, summary } from "../rules/words.js";
import { here, link } from "../state/route.js";
import { liveTraffic, trafficIsOld, trafficView } from "../state/traffic.js";
import { button, hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { awaited, badge, card, empty, figure, name, names, notice, table } from "../ui/parts.js";
import {
  blocksTable,
  callFigures,
  callsChart,
  limitButton,
  openResource,
  responseTime,
} from "./resource.js";

/** @type {Record<Silence, Phrase>} */
const SILENCES = {
  "no-port": "No command port",
  unreachable: "The console cannot reach the port",
  late: "No answer in time",
  unreadable: "The answer is no traffic report, or is too large",
  "someone-else": "Another instance answers at that address",
};

/** @type {Record<AgentRole, Phrase>} */
const BLIND_SPOTS = {
  java: "Java services do not report their breakers, their callers, or which rule blocked a call.",
  checks: "Agents for checks never see a call end, so their calls have no errors or response time.",
  files: "Agents for files do not see their services' calls.",
};

/** @type {[Order, Phrase, (row: ResourceTraffic["counts"]) => string][]} */
const FIGURES = [
  ["passed", "Passed/s", ({ second }) => number(second.passed)],
  ["blocked", "Blocked/s", ({ second }) => number(second.blocked)],
  ["errors", "Errors/s", ({ second }) => (second.completed ? number(second.errors) : "–")],
  ["response-time", "Response time", ({ second }) => responseTime(second)],
  ["passed-in-minute", "Passed/min", ({ minute }) => number(minute.passed)],
  ["blocked-in-minute", "Blocked/min", ({ minute }) => number(minute.blocked)],
];

/** @param {Summary} status */
export function trafficPage(status) {
  const traffic = liveTraffic.read(here("traffic"), trafficView());
  if (!traffic) return [awaited(liveTraffic.error)];
  if (traffic.answered > 0) {
    const parts = [silent, totals, resources, blocked, unreached].map((part) => part(traffic));
    const unseen = status.agents.map((agent) => h("p", {}, t(BLIND_SPOTS[agent])));
    return [
      unseen.length > 0 && notice("warn", t("These figures are not the whole"), unseen),
      ...parts,
    ];
  }
  const how = t(
    "Traffic is read from the instances' command ports. Builder::command_port opens one.",
  );
  return [
    silent(traffic),
    card(null, empty(t("No instance reports its traffic"), h("p", {}, how))),
  ];
}

/** @param {TrafficView} traffic */
function silent({ silent, live, answered }) {
  const lines = Object.entries(silent).map(([why, { items, total }]) =>
    h("p.row", {}, names(items, total), t(SILENCES[/** @type {Silence} */ (why)])),
  );
  const title = t("{n} instance is not counted|{n} instances are not counted", {
    n: live - answered,
  });
  return lines.length > 0 && notice("warn", title, lines);
}

/** @param {TrafficView} traffic */
function totals({ total, answered, live, broken, unreached, unjudged }) {
  const now = (/** @type {string} */ value) => (trafficIsOld() ? "–" : value);
  const unknown =
    unjudged.length > 0 &&
    t("Not known for {kinds}: no counted instance runs the stored rules", {
      kinds: unjudged.map(kindTitle).join(", "),
    });
  const count = unknown && unreached.total === 0 ? "–" : number(unreached.total);
  return card(
    null,
    h(
      "div.figures",
      {},
      callFigures(total),
      figure(t("Open breakers"), now(number(broken)), null, broken ? "bad" : ""),
      figure(t("Rules not reached"), now(count), unknown, unknown || unreached.total ? "warn" : ""),
      figure(t("Instances counted"), now(t("{some} of {n}", { some: answered, n: live }))),
    ),
    callsChart(null),
  );
}

/** A column by which the rows can be sorted. @param {Order} order @param {Phrase} label @returns {Column} */
function sortable(order, label) {
  const view = trafficView();
  const sort = () => {
    view.order = view.order === order ? "trouble" : order;
    view.resources.page = 0;
  };
  const head = button(t(label), sort, {
    class: "quiet sort",
    "aria-pressed": view.order === order,
  });
  return [t(label), order === "name" ? "" : "end", head];
}

/** @param {TrafficView} traffic */
function resources({ resources, unlisted }) {
  const { resources: listing, order } = trafficView();
  if (resources.total === 0 && !listing.filter) return card(null, empty(t("No calls yet")));
  /** @param {ResourceTraffic} row */
  const line = (row) => {
    const { resource, counts } = row;
    const open = button(name(resource), () => openResource(resource), {
      class: "quiet",
      title: t("Show its chart, and who is blocked"),
    });
    const figures = FIGURES.map(([order, , show]) =>
      trafficIsOld()
        ? "–"
        : h(
            "span",
            { class: order === "blocked" && counts.second.blocked > 0 && "error" },
            show(counts),
          ),
    );
    const breaker = counts.open > 0 && badge("bad", t("breaker open on {n}", { n: counts.open }));
    // A row that moves between the press and the release of a button takes no click.
    return [h("span", { key: resource }, open, breaker), ...figures, limitButton(row, "quiet")];
  };
  /** @type {Column[]} */
  const columns = [
    sortable("name", "Resource"),
    ...FIGURES.map(([order, label]) => sortable(order, label)),
    [t("Actions"), "end buttons"],
  ];
  const sorted = order === "trouble" && hint(t("Open breakers and the most blocked come first."));
  return card(
    null,
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, t("By resource")), sorted),
      listing.search(t("Filter by resource")),
    ),
    listing.slice(resources, (shown) => table(columns, shown.map(line))),
    unlisted > 0 && hint(t("{n} quieter resources are not listed.", { n: unlisted })),
  );
}

/** @param {TrafficView} traffic */
function blocked({ blocks, answered, naming_blocks }) {
  const [listing, n] = [trafficView().blocks, answered - naming_blocks];
  const isEmpty = blocks.total === 0 && !listing.filter;
  return card(
    null,
    h(
      "header",
      {},
      h("h2", {}, t("Who is blocked")),
      !isEmpty && listing.search(t("Filter by resource or caller")),
    ),
    isEmpty
      ? naming_blocks > 0 && !trafficIsOld() && hint(t("No call was blocked in the last minute."))
      : listing.slice(blocks, blocksTable),
    n > 0 &&
      hint(
        t("{n} instance does not say whom it blocks.|{n} instances do not say whom they block.", {
          n,
        }),
      ),
  );
}

/** @param {TrafficView} traffic */
function unreached({ unreached }) {
  /** @param {UnreachedRule} entry */
  const line = ({ kind, rule }) => [
    subject(rule),
    h("a", { href: link({ page: "rules", kind }) }, kindTitle(kind)),
    summary(kind, rule),
  ];
  /** @param {UnreachedRule[]} shown */
  const show = (shown) => table([[t("Resource")], [t("Kind")], [t("Rule")]], shown.map(line));
  const title = h(
    "h2",
    {},
    t("Rules that no traffic has reached"),
    badge("warn", number(unreached.total)),
  );
  return (
    unreached.total > 0 &&
    card(
      null,
      h("header", {}, h("div", {}, title, hint(t("A misspelt resource is the usual reason.")))),
      trafficView().unreached.slice(unreached, show),
    )
  );
}
