// Who runs what, and who refused what.

/** @import { Instance, KindStatus, FleetStatus } from "../types.js" */
import { t } from "../language/index.js";
import { kindTitle } from "../rules/words.js";
import { hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { badge, card, empty, name, names, notice, table } from "../ui/parts.js";
import { problemView } from "./problems.js";

const listing = new Listing();

/** @param {FleetStatus} status */
export function fleetPage({ kinds, instances, has_presence, problems }) {
  const troubles = h("div.stack", {}, problems.map(problemView));
  if (!has_presence) return [troubles];
  if (instances.length === 0) {
    const why = t(
      "An instance is listed while it runs with this source, app and environment, and may write to the center.",
    );
    return [troubles, card(null, empty(t("No live instances"), h("p", {}, why)))];
  }
  /** @type {[import("../ui/dom.js").Child][]} */
  const columns = kinds.map(({ kind, enforced }) => [
    h("div", {}, kindTitle(kind), h("div.version", {}, enforced ?? "–")),
  ]);
  /** @param {Instance} instance */
  const line = (instance) => [
    h("div", {}, name(instance.id), h("div.hint", {}, instance.ip)),
    names(labels(instance)),
    ...kinds.map((of) => cell(instance, of)),
  ];
  return [
    problems.length ? troubles : notice("good", t("Every instance runs what is stored for it.")),
    card(
      null,
      h(
        "header",
        {},
        h("h2", {}, t("{n} instance|{n} instances", { n: instances.length })),
        listing.search(t("Filter by id, address or label")),
      ),
      listing.view(
        instances,
        (instance) => [instance.id, instance.ip, ...labels(instance)].join(" "),
        (shown) => table([[t("Instance")], [t("Labels")], ...columns], shown.map(line)),
      ),
    ),
  ];
}

/** @param {Instance} instance */
function labels({ labels = {} }) {
  return Object.entries(labels).map((pair) => pair.join("="));
}

/** @param {Instance} instance @param {KindStatus} of */
function cell({ kinds, standings }, { kind }) {
  const { runs, from, channel, reason } = kinds[kind] ?? {};
  const badges = [
    standings[kind] === "refused" && badge("bad", t("refused")),
    standings[kind] === "drift" && badge("warn", t("differs")),
    channel === "candidate" && badge("canary", t("canary")),
    channel === "shadow" && badge("canary", t("shadow")),
    from && from !== "center" && badge("warn", t(from)),
  ].filter(Boolean);
  const state = badges.length ? badges : runs ? badge("good", t("current")) : hint("–");
  return h("div", { title: reason }, state, h("div.version", {}, runs));
}
