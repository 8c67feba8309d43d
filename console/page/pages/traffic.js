// Live calls by resource, summed over the instances, and the rules that none has reached.

/**
 * @import { Counts, FleetTraffic, Silence } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { number, t } from "../language/index.js";
import { kindTitle, subject, summary } from "../rules/words.js";
import { Remote } from "../state/remote.js";
import { here, link } from "../state/route.js";
import { chart, KEPT } from "../ui/chart.js";
import { button, hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, empty, figure, name, names, notice, table } from "../ui/parts.js";

/** @type {Record<Silence, Phrase>} */
const SILENCES = {
  "no-port": "No command port",
  unreachable: "The console cannot reach the port",
  late: "No answer in time",
  unreadable: "The answer is no traffic report, or is too large",
  "someone-else": "Another instance answers at that address",
};

/** @type {{at: number, total: Counts, byResource: Map<string, Counts>}[]} */
let samples = [];
/** The resource in the chart, or null for all. @type {string | null} */
let charted = null;
const resourceList = new Listing();
const unreachedList = new Listing();

/** @type {Remote<FleetTraffic>} */
const live = new Remote(1000, ({ answered, total, resources }) => {
  const at = Date.now();
  const byResource = new Map(resources.map(({ resource, counts }) => [resource, counts.second]));
  samples = samples.filter((sample) => at - sample.at <= KEPT);
  if (answered > 0) samples.push({ at, total: total.second, byResource });
});

export function trafficPage() {
  const traffic = live.read(here("traffic"));
  if (!traffic) {
    [samples, charted] = [[], null];
    return [awaited(live.error)];
  }
  if (traffic.answered > 0) {
    return [silent(traffic), overview(traffic), resources(traffic), unreached(traffic)];
  }
  const how = t(
    "Traffic is read from the instances' command ports. Builder::command_port opens one.",
  );
  return [
    silent(traffic),
    card(null, empty(t("No instance reports its traffic"), h("p", {}, how))),
  ];
}

/** @param {FleetTraffic} traffic */
function silent({ silent, live, answered }) {
  const lines = Object.entries(silent).map(([why, ids]) =>
    h("p.row", {}, names(ids), t(SILENCES[/** @type {Silence} */ (why)])),
  );
  const title = t("{n} instance is not counted|{n} instances are not counted", {
    n: live - answered,
  });
  return lines.length > 0 && notice("warn", title, lines);
}

/** @param {FleetTraffic} traffic */
function overview({ total: { second }, answered, live, unreached }) {
  /** @param {"passed" | "blocked"} what */
  const points = (what) =>
    samples.map(({ at, total, byResource }) => ({
      at,
      value: (charted === null ? total : byResource.get(charted))?.[what] ?? 0,
    }));
  const lines = [
    { label: t("Passed"), color: "passed", points: points("passed") },
    { label: t("Blocked"), color: "blocked", points: points("blocked") },
  ];
  return card(
    null,
    h(
      "div.figures",
      {},
      figure(t("Passed a second"), number(second.passed), null, "passed"),
      figure(t("Blocked a second"), number(second.blocked), null, "blocked"),
      figure(t("Response time"), responseTime(second)),
      figure(t("Rules not reached"), unreached.length, null, unreached.length ? "warn" : ""),
      figure(t("Instances counted"), t("{some} of {n}", { some: answered, n: live })),
    ),
    chart(t("Calls a second: {resource}", { resource: charted ?? t("all resources") }), lines, ""),
  );
}

/** @param {Counts} counts */
function responseTime({ completed, rt_micros: micros }) {
  return completed ? `${number(micros / completed / 1000)} ms` : "–";
}

/** @param {FleetTraffic} traffic */
function resources({ resources, unlisted }) {
  if (resources.length === 0) return card(null, empty(t("No calls yet")));
  /** @param {FleetTraffic["resources"][number]} row */
  const line = ({ resource, counts: { second, minute, open } }) => [
    h(
      "span",
      {},
      button(name(resource), () => (charted = charted === resource ? null : resource), {
        class: "quiet",
        title: t("Show in the chart"),
        "aria-pressed": charted === resource,
      }),
      open > 0 && badge("bad", t("breaker open on {n}", { n: open })),
    ),
    number(second.passed),
    h("span", { class: second.blocked > 0 && "error" }, number(second.blocked)),
    number(second.errors),
    responseTime(second),
    number(minute.passed),
    number(minute.blocked),
  ];
  /** @type {Phrase[]} */
  const figures = [
    "Passed/s",
    "Blocked/s",
    "Errors/s",
    "Response time",
    "Passed/min",
    "Blocked/min",
  ];
  /** @type {[string, string][]} */
  const columns = figures.map((label) => [t(label), "end"]);
  return card(
    null,
    h("header", {}, h("h2", {}, t("By resource")), resourceList.search(t("Filter by resource"))),
    resourceList.view(
      resources,
      (row) => row.resource,
      (shown) => table([[t("Resource")], ...columns], shown.map(line)),
    ),
    unlisted > 0 && hint(t("{n} quieter resources are not listed.", { n: unlisted })),
  );
}

/** @param {FleetTraffic} traffic */
function unreached({ unreached }) {
  /** @param {FleetTraffic["unreached"][number]} entry */
  const line = ({ kind, rule }) => [
    subject(rule),
    h("a", { href: link({ page: "rules", kind }) }, kindTitle(kind)),
    summary(kind, rule),
  ];
  /** @param {FleetTraffic["unreached"]} shown */
  const show = (shown) => table([[t("Resource")], [t("Kind")], [t("Rule")]], shown.map(line));
  const title = h(
    "h2",
    {},
    t("Rules that no traffic has reached"),
    badge("warn", unreached.length),
  );
  return (
    unreached.length > 0 &&
    h(
      "section.card.unreached",
      {},
      h("header", {}, h("div", {}, title, hint(t("A misspelt resource is the usual reason.")))),
      unreachedList.view(unreached, () => "", show),
    )
  );
}
