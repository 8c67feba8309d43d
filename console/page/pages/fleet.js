// Who runs what, who refused what, and how the fleet holds its shared limits.

/**
 * @import { Accuracy, AgentRole, BackendState, FleetLimit, FleetView, Instance, Kind, Member, Summary } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 * @import { Child } from "../ui/dom.js"
 * @import { Column, Tone } from "../ui/parts.js"
 */
import { number, t } from "../language/index.js";
import { kindTitle, subject, summary } from "../rules/words.js";
import { Remote } from "../state/remote.js";
import { here, perPlace } from "../state/route.js";
import { liveStatus } from "../state/status.js";
import { hint, row } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, empty, name, names, notice, table } from "../ui/parts.js";
import { problemView } from "./problems.js";

/** @type {Record<Accuracy, [Tone, Phrase]>} */
const ACCURACIES = {
  counted: ["good", "counted by the backend"],
  shares: ["warn", "approximate: by shares"],
  "tiny-shares": ["warn", "approximate: a share is under one call"],
  mixed: ["warn", "approximate: some go by shares"],
  uncountable: ["plain", "approximate: no backend can count it"],
  unenforced: ["bad", "not enforced while the backend fails"],
  "several-backends": ["bad", "not held: instances differ in their backend"],
};

/** @type {Record<AgentRole, Phrase>} */
const AGENTS = { java: "Java service", checks: "agent for checks", files: "agent for files" };

/** @type {Record<BackendState, Tone>} */
const BACKEND_TONES = { connecting: "warn", counting: "good", rejoining: "warn", down: "bad" };

/** @type {Remote<FleetView>} */
const live = new Remote(1000);
const listings = perPlace(() => ({ instances: new Listing(), limits: new Listing() }));

/** @param {Summary} status */
export function fleetPage(status) {
  const fleet = live.read(here("fleet"), listings());
  const isWell = status.live && status.problems.length === 0 && !liveStatus.isOld;
  return [
    isWell ? notice("good", t("Every instance runs what is stored for it.")) : null,
    h("div.stack", {}, status.problems.map(problemView)),
    fleet && limits(fleet, status),
    fleet ? status.live !== null && instances(fleet, status) : awaited(live.error),
  ];
}

/** @param {FleetView} fleet @param {Summary} status */
function instances(fleet, { kinds, live }) {
  if (!live) {
    const why = t(
      "An instance is listed while it runs with this source, app and environment, and may write to the center.",
    );
    return card(null, empty(t("No live instances"), h("p", {}, why)));
  }
  const used = kinds.filter(
    ({ kind, stored, enforced, rollout }) =>
      stored ||
      enforced ||
      rollout ||
      fleet.instances.items.some(({ instance }) => instance.kinds[kind]?.from),
  );
  /** @type {Column[]} */
  const columns = used.map(({ kind, enforced }) => [
    kindTitle(kind),
    "",
    h("div", {}, kindTitle(kind), h("div.version", {}, enforced ?? "–")),
  ]);
  /** @param {Member} member */
  const line = (member) => [
    identity(member.instance),
    ...used.map(({ kind }) => cell(member, kind)),
  ];
  return card(
    null,
    h(
      "header",
      {},
      h("h2", {}, t("{n} instance|{n} instances", { n: live })),
      listings().instances.search(t("Filter by id, address or label")),
    ),
    listings().instances.slice(fleet.instances, (shown) =>
      table([[t("Instance")], ...columns], shown.map(line)),
    ),
  );
}

/** @param {Instance} instance */
function identity({ id, ip, agent, labels = {}, inherits }) {
  const facts = [
    ip,
    inherits.length > 0 && t("inherits {layers}", { layers: inherits.join(", ") }),
  ];
  return h(
    "div",
    {},
    h("span", {}, name(id), agent && badge("info", t(AGENTS[agent]))),
    h("div.hint", {}, facts.filter(Boolean).join(" · ")),
    names(Object.entries(labels).map((pair) => pair.join("="))),
  );
}

/** @param {Member} member @param {Kind} kind */
function cell({ instance: { kinds, standings, agent }, selected }, kind) {
  const { runs, from, channel = "stable", reason, behind } = kinds[kind] ?? {};
  const badges = [
    standings[kind] === "refused" && badge("bad", t("refused")),
    standings[kind] === "drift" && badge("warn", t("differs")),
    behind && badge("bad", t("not ready")),
    channel === "candidate" && badge("canary", t("canary")),
    channel === "shadow" && badge("canary", t("shadow")),
    channel === "stable" && selected.includes(kind) && badge("warn", t("selected, but on stable")),
    from && from !== "center" && badge("warn", t(from)),
  ].filter(Boolean);
  // Such an agent cannot tell whether its service has read the file.
  const usual = agent === "files" ? badge("plain", t("written")) : badge("good", t("current"));
  const state = badges.length ? badges : [runs ? usual : hint("–")];
  return h("div", { title: reason }, h("div.chips", {}, state), h("div.version", {}, runs));
}

/** @param {FleetView} fleet @param {Summary} status */
function limits({ limits, backends }, { live }) {
  if (limits.total === 0 && backends.length === 0) return null;
  /** @param {FleetLimit} limit */
  const line = ({ kind, rule, total, share, accuracy }) => {
    const [tone, words] = ACCURACIES[accuracy];
    // What an instance's share is, and how well it is held, depends on who is there.
    const figures = live
      ? [number(total), number(share, 2), badge(tone, t(words))]
      : ["–", "–", "–"];
    return [h("div", {}, subject(rule), h("div.hint", {}, summary(kind, rule))), ...figures];
  };
  /** @type {Column[]} */
  const columns = [
    [t("Rule")],
    [t("For the fleet"), "end"],
    [t("For each"), "end"],
    [t("Accuracy")],
  ];
  /** @type {Child[]} */
  const states = backends.map(({ address, state, instances, concerned }) =>
    row(
      name(address ?? t("Backend")),
      badge(BACKEND_TONES[state], t(state)),
      names(instances, concerned),
    ),
  );
  return card(
    t("Fleet-wide limits"),
    states,
    live && states.length === 0 ? hint(t("No backend: each instance enforces its share.")) : null,
    limits.total > 0 && listings().limits.slice(limits, (shown) => table(columns, shown.map(line))),
  );
}
