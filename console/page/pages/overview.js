// Every app, the worst first. The list comes at once, and what is known of each app fills in.

/**
 * @import { AppBreakers, AppSummary, Place, PlaceList } from "../types.js"
 * @import { Screen } from "../frame.js"
 * @import { Where } from "../state/route.js"
 * @typedef {{where: Where, app?: AppSummary, breakers?: AppBreakers, troubledLayers: string[]}} Row
 */
import { number, say, t } from "../language/index.js";
import { kindTitle } from "../rules/words.js";
import { Remote } from "../state/remote.js";
import { link, placeName } from "../state/route.js";
import { field, form, hint, input, row, submit } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, empty, figure, name, names, notice, table } from "../ui/parts.js";
import { mendingPage, problemTitle, toneOf } from "./problems.js";
import { switchCount, switchesAreUnknown } from "./switches.js";

const NAMED_IN_BANNER = 5;

/** @type {Remote<PlaceList>} */
const livePlaces = new Remote(2000, { patience: 5000 });
/** @type {Remote<AppSummary[]>} */
const liveApps = new Remote(3000, { patience: 10_000 });
/** @type {Remote<AppBreakers[]>} */
const liveBreakers = new Remote(5000, { patience: 30_000 });
const listing = new Listing();
const typed = { app: "", env: "" };

/** @returns {Screen} */
export function overviewScreen() {
  const list = livePlaces.read("places");
  const apps = byPlace(liveApps.read("overview"));
  // Asking every instance would hold up the rest.
  const breakers = byPlace(liveApps.data && liveBreakers.read("breakers"));
  const rows = (list?.places ?? []).map(whereOf).map((where) => {
    const app = apps.get(placeName(where));
    const troubledLayers = (app?.inherits ?? []).filter((layer) => {
      const its = apps.get(placeName({ ...where, app: layer }));
      return its?.error || its?.summary?.problems.some((one) => toneOf(one) === "bad");
    });
    return { where, app, breakers: breakers.get(placeName(where)), troubledLayers };
  });
  return {
    title: t("Overview"),
    banner: offBanner(rows),
    content: [list ? found(list, rows) : awaited(livePlaces.error), unclear(list), byName()],
  };
}

/** @param {Place} place */
function whereOf({ app, env }) {
  return { app, env: env ?? "" };
}

/** @template {{place: Place}} T @param {T[] | null} all */
function byPlace(all) {
  return new Map(all?.map((one) => [placeName(whereOf(one.place)), one]));
}

/** What a row has of each thing that needs attention, the gravest first. @param {Row} row */
function counts({ app, breakers }) {
  const problems = app?.summary?.problems.filter(({ type }) => type !== "switched-off") ?? [];
  const toned = (/** @type {string} */ tone) => problems.filter((one) => toneOf(one) === tone);
  return {
    grave: toned("bad").length + Number(Boolean(app?.error)),
    off: app?.summary ? switchCount(app.summary) : 0,
    breakers: breakers?.open.total ?? 0,
    other: toned("warn").length,
    rollouts: app?.summary?.kinds.filter(({ rollout }) => rollout).length ?? 0,
  };
}

/** @param {Row} row */
function gravity(row) {
  return Object.values(counts(row)).reduce((bits, count) => 2 * bits + Number(count > 0), 0);
}

/** @param {PlaceList} list @param {Row[]} rows */
function found({ unlisted }, rows) {
  const why = unlisted && hint(`${t("The center does not list its keys.")} (${say(unlisted)})`);
  if (rows.length === 0) {
    const how = h("p", {}, t("Open one by name to write its first rules."));
    return card(null, empty(t("No apps found"), how, why));
  }
  /** @param {Row[]} shown */
  const show = (shown) =>
    table(
      [[t("App")], [t("Needs attention")], [t("Instances"), "end"], [t("Rules"), "end"]],
      shown.map(line),
    );
  return card(
    null,
    totals(rows),
    h(
      "header",
      {},
      h("h2", {}, t("{n} app|{n} apps", { n: rows.length })),
      listing.search(t("Filter by app")),
    ),
    listing.view(
      rows.toSorted((a, b) => gravity(b) - gravity(a)),
      ({ where }) => placeName(where),
      show,
    ),
    why,
  );
}

/** @param {Row[]} rows */
function totals(rows) {
  const all = rows.map(counts);
  /** @param {string} label @param {(of: ReturnType<typeof counts>) => number} of @param {string} tone */
  const total = (label, of, tone, isKnown = liveApps.data !== null, below = "") => {
    const sum = all.reduce((sum, one) => sum + of(one), 0);
    return figure(label, isKnown ? number(sum) : "–", below, sum > 0 ? tone : "");
  };
  const silent = rows.reduce((sum, { breakers }) => sum + (breakers?.silent ?? 0), 0);
  const anyAnswers = rows.some(
    ({ app, breakers }) => breakers && breakers.silent < (app?.summary?.live ?? 0),
  );
  const switchesAreKnown =
    liveApps.data !== null &&
    !rows.some(({ app }) => app && (!app.summary || switchesAreUnknown(app.summary)));
  const hasJava = rows.some(({ app }) => app?.summary?.agents.includes("java"));
  const uncounted = t("{n} instance is not counted|{n} instances are not counted", { n: silent });
  return h(
    "div.figures",
    {},
    total(t("Problems"), ({ grave, other }) => grave + other, "bad"),
    total(t("Switches in force"), ({ off }) => off, "bad", switchesAreKnown),
    total(
      t("Open breakers"),
      ({ breakers }) => breakers,
      "bad",
      anyAnswers,
      [silent > 0 && uncounted, hasJava && t("Java services are not counted")]
        .filter(Boolean)
        .join("; "),
    ),
    total(t("Open rollouts"), ({ rollouts }) => rollouts, "info"),
  );
}

/** @param {Row} row */
function line(row) {
  const { where, app } = row;
  const stored = app?.summary?.kinds.map(({ stored, enforced }) =>
    stored ? stored.rules : enforced ? null : 0,
  );
  const rules = stored?.reduce((sum, one) => (sum === null || one === null ? null : sum + one), 0);
  const live = app?.summary?.live;
  return [
    h("a", { href: link({ page: "rules", ...where }) }, name(placeName(where))),
    h("span.chips", {}, attention(row)),
    typeof live === "number" ? number(live) : "–",
    typeof rules === "number" ? number(rules) : "–",
  ];
}

/** @param {Row} row */
function attention({ where, app, breakers, troubledLayers }) {
  if (!app) return [hint(t("Loading…"))];
  if (!app.summary) return [badge("bad", t("unknown")), app.error && hint(say(app.error))];
  const { problems, kinds, live } = app.summary;
  /** @param {Partial<import("../state/route.js").Route>} to @param {Parameters<typeof badge>} rest */
  const pointer = (to, ...rest) => h("a", { href: link({ ...where, ...to }) }, badge(...rest));
  const distinct = new Map(problems.map((problem) => [problemTitle(problem), problem]));
  const open = breakers?.open ?? { items: [], total: 0 };
  const all = [
    ...[...distinct].map(([title, one]) =>
      pointer({ page: mendingPage(one) ?? "fleet", kind: one.kind ?? "flow" }, toneOf(one), title),
    ),
    ...troubledLayers.map((layer) =>
      pointer({ page: "fleet" }, "warn", t("Inherits a problem from {layer}", { layer })),
    ),
    ...open.items.map((resource) =>
      pointer({ page: "traffic" }, "bad", t("Breaker open: {resource}", { resource })),
    ),
    open.total > open.items.length && t("and {n} more", { n: open.total - open.items.length }),
    ...kinds.map(
      ({ kind, rollout }) =>
        rollout &&
        pointer({ page: "rollouts" }, "info", t("Rollout: {kind}", { kind: kindTitle(kind) })),
    ),
  ].filter(Boolean);
  return all.length > 0
    ? all
    : [live ? badge("good", t("no problems")) : hint(t("No live instances"))];
}

/** @param {Row[]} rows */
function offBanner(rows) {
  const off = rows.filter((row) => counts(row).off > 0);
  const links = off
    .slice(0, NAMED_IN_BANNER)
    .map(({ where }) => h("a", { href: link({ page: "switches", ...where }) }, placeName(where)));
  const more = off.length > links.length && t("and {n} more", { n: off.length - links.length });
  return off.length > 0 && notice("bad", t("Rules are switched off"), row(links, more));
}

/** @param {PlaceList | null} list */
function unclear(list) {
  const keys = list?.unclear ?? [];
  const why = t("Each fits more than one app and environment. Open the right one by name.");
  return (
    keys.length > 0 &&
    notice("info", t("Keys whose owner is unclear"), h("p", {}, why), names(keys))
  );
}

function byName() {
  const open = () => {
    location.hash = link({ page: "rules", app: typed.app.trim(), env: typed.env.trim() });
  };
  const app = input(typed.app, (app) => (typed.app = app), { name: "app", required: true });
  const env = input(typed.env, (env) => (typed.env = env), { name: "env", placeholder: t("none") });
  const fields = row(field(t("App"), app), field(t("Environment"), env), submit(t("Open")));
  return card(t("Open by name"), form(open, fields));
}
