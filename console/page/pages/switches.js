// The rules that are switched off, and the banner that says so on every page.

/** @import { Summary, SwitchStatus, SwitchSummary } from "../types.js" */
import { number, span, t, time } from "../language/index.js";
import { reviewSwitch } from "../review/switch.js";
import { switchWords } from "../rules/scopes.js";
import { link, route } from "../state/route.js";
import { mayWrite } from "../state/status.js";
import { button, hint, row } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { card, empty, name, notice, table } from "../ui/parts.js";
import { problemView } from "./problems.js";

const NAMED_IN_BANNER = 2;
/** The problems under which instances may hold switches that are not listed. */
const DOUBTS = ["switches-lost", "other-switches"];
const PROBLEMS = [...DOUBTS, "switches-ignored"];

/** The app's own switches, and then those of each layer that it inherits. @param {Summary} status */
function layersOf({ switches, inherited }) {
  return [{ layer: null, switches }, ...inherited].flatMap(({ layer, switches }) =>
    switches ? { layer, switches } : [],
  );
}

/** @param {Summary} status */
export function switchCount(status) {
  return layersOf(status).reduce(
    (sum, { switches }) => sum + (switches.in_force?.length ?? 0) + switches.with_local,
    0,
  );
}

/** Whether more may be off than is listed. @param {Summary} status */
export function switchesAreUnknown(status) {
  return (
    status.problems.some(({ code }) => DOUBTS.includes(code)) ||
    layersOf(status).some(({ switches }) => !switches.in_force)
  );
}

/** @param {Summary} status */
export function offBanner(status) {
  const lines = layersOf(status).flatMap(({ layer, switches: { in_force, with_local: n } }) => {
    const own = (in_force ?? []).map((one) => `${switchWords(one)} · ${ending(one.until)}`);
    if (n > 0) own.push(t("Local switches on {n} instance|Local switches on {n} instances", { n }));
    return own.map((line) => (layer ? `${layer}: ${line}` : line));
  });
  const title = t(lines.length > 0 ? "Rules are switched off" : "Rules may be switched off");
  if (status.problems.some(({ code }) => code === "switches-lost"))
    lines.unshift(t("The stored switches are lost, and instances keep those that they had."));
  const more = lines.length - NAMED_IN_BANNER;
  return (
    lines.length > 0 &&
    notice(
      "bad",
      title,
      lines.slice(0, NAMED_IN_BANNER).map((line) => h("p", {}, line)),
      row(
        more > 0 && t("and {n} more", { n: more }),
        route().page !== "switches" &&
          h("a", { href: link({ page: "switches" }) }, t("See the switches")),
      ),
    )
  );
}

/** @param {number | null} until */
function ending(until) {
  if (until === null) return t("until it is turned on");
  return t("for another {time}", { time: span(until - Date.now() / 1000) });
}

/** @param {Summary} status */
export function switchesPage(status) {
  const problems = status.problems.filter(({ code }) => PROBLEMS.includes(code));
  const about = t("A switch stops rules from blocking, and leaves them as they are.");
  const actions = row(
    (status.switches.in_force?.length ?? 0) > 1 &&
      button(t("Turn all on…"), () => reviewSwitch(false)),
    button(t("Switch off…"), () => reviewSwitch(true), { class: "danger" }),
  );
  const cards = layersOf(status).map(({ layer, switches }) => {
    const isSure = !problems.some((one) => one.layer === layer && DOUBTS.includes(one.code));
    const list = listed(switches, layer === null, isSure);
    if (layer === null) {
      const title = h("div", {}, h("h2", {}, t("Switches in force")), hint(about));
      return card(null, h("header", {}, title, mayWrite() && actions), list);
    }
    const there = h("a", { href: link({ app: layer }) }, t("Open {app}", { app: layer }));
    const title = h("h2", {}, t("Inherited from {layer}", { layer }));
    return card(null, h("header", {}, title, there), list);
  });
  return [h("div.stack", {}, problems.map(problemView)), ...cards];
}

/** @param {SwitchSummary} switches @param {boolean} isOwn @param {boolean} isSure */
function listed({ in_force, local, with_local }, isOwn, isSure) {
  if (!in_force) return [notice("warn", t("The switches cannot be read"))];
  if (in_force.length + with_local === 0)
    return [empty(t(isSure ? "Nothing is switched off" : "What is switched off is not known"))];
  /** @param {SwitchStatus} one */
  const line = (one) => [
    h(
      "div",
      {},
      name(switchWords(one)),
      h("div.hint", {}, [one.message, one.author, time(one.at)].filter(Boolean).join(" · ")),
    ),
    ending(one.until),
    one.would_block === null ? "–" : number(one.would_block),
    isOwn && mayWrite() && button(t("Turn on…"), () => reviewSwitch(false, one)),
  ];
  const locals = local.map(({ instance, endless, until, would_block }) => [
    h(
      "div",
      {},
      name(t("Local switches of {instance}", { instance })),
      h("div.hint", {}, t("Only rulecast enable --local, on its host, ends them.")),
    ),
    endless || until !== null ? ending(until) : "–",
    number(would_block),
    null,
  ]);
  return [
    table(
      [
        [t("Rules")],
        [t("Stays off")],
        [t("Would have blocked"), "end"],
        [t("Actions"), "end buttons"],
      ],
      [...in_force.map(line), ...locals],
    ),
    with_local > local.length && hint(t("and {n} more", { n: with_local - local.length })),
  ];
}
