// What stands around every page: the navigation, and all that the user must know on any of them.

/**
 * @import { Settings } from "./types.js"
 * @import { Child } from "./ui/dom.js"
 * @typedef {ReturnType<typeof freshness>} Freshness
 */
import { clock, locale, say, switchLanguage, t } from "./language/index.js";
import { kindTitle } from "./rules/words.js";
import { login, signOut } from "./state/api.js";
import { editedDrafts } from "./state/draft.js";
import { freshness } from "./state/remote.js";
import { link, placeName, route } from "./state/route.js";
import { settings } from "./state/status.js";
import { button, row } from "./ui/controls.js";
import { dialogView } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { badge, failure, notice } from "./ui/parts.js";

/** @type {Record<string, string>} */
const CENTERS = {
  nacos: "Nacos",
  apollo: "Apollo",
  etcd: "etcd",
  zk: "ZooKeeper",
  redis: "Redis",
  rediss: "Redis",
  consul: "Consul",
};

/**
 * @typedef {object} Screen
 * @property {string} title
 * @property {Child[]} content
 * @property {Child[]} [links] To the pages of the app, if it is about one.
 * @property {Child} [banner] What stays in view however far the page is scrolled.
 */

/** @param {Screen} screen */
export function frame({ title, content, links, banner }) {
  const [{ page }, fresh] = [route(), freshness()];
  const known = login.needed ? null : settings.data;
  document.documentElement.lang = locale();
  document.title = [title, links && placeName(), "Rulecast"].filter(Boolean).join(" · ");
  return [
    button(t("Skip to the content"), () => document.querySelector("main")?.focus(), {
      class: "skip",
    }),
    sidebar(known, links, fresh),
    h(
      "main",
      { tabindex: -1 },
      h("h1", {}, title, links && h("bdi.where", {}, placeName())),
      h("div.stack.banners", {}, staleness(fresh), banner),
      known?.restriction && notice("plain", t("Read-only"), h("p", {}, say(known.restriction))),
      known && draftsElsewhere(Boolean(links)),
      h("div.stack", { key: `${page} ${placeName()}`, class: fresh.since && "stale" }, content),
    ),
    dialogView(),
  ];
}

/** @param {Settings | null} known @param {Child[] | undefined} links @param {Freshness} fresh */
function sidebar(known, links, fresh) {
  const { app, env } = route();
  const other =
    locale() === "en" ? { label: "中文", lang: "zh-CN" } : { label: "English", lang: "en" };
  const overview = { href: "#/overview", "aria-current": !links && "page" };
  const place = h(
    "div.place",
    {},
    h("bdi", {}, app),
    h("bdi.hint", {}, env || t("no environment")),
  );
  return h(
    "aside",
    {},
    h("div.brand", {}, h("img", { src: "icon.svg", alt: "" }), "Rulecast"),
    h(
      "nav",
      { "aria-label": t("Pages") },
      known && h("a", overview, t("Overview")),
      links && place,
      links,
    ),
    known && connection(known, fresh),
    known &&
      h(
        "div.connection",
        { title: t("The history names you so") },
        known.restriction ? badge("plain", t("Read-only")) : h("bdi", {}, known.author),
      ),
    row(
      button(other.label, switchLanguage, { class: "quiet", lang: other.lang }),
      known && button(t("Sign out"), signOut, { class: "quiet" }),
    ),
  );
}

/** @param {Freshness} fresh */
function staleness({ error, since }) {
  if (!error) return null;
  const age =
    since &&
    t("What you see is from {time}, {n} s ago.", {
      time: clock(since),
      n: Math.round((Date.now() - since) / 1000),
    });
  const advice =
    error.isOutage && t("Instances keep their last good rules, and your edits are kept.");
  // A screen reader would repeat an alert each time that the age changes.
  return failure(error, h("span", { "aria-live": "off" }, [age, advice].filter(Boolean).join(" ")));
}

/** @param {boolean} isAtPlace Whether the page is about an app, whose own drafts it marks. */
function draftsElsewhere(isAtPlace) {
  const others = editedDrafts().filter(
    ({ where }) => !isAtPlace || placeName(where) !== placeName(),
  );
  const links = others.map(({ where, kind }) =>
    h(
      "a",
      { href: link({ page: "rules", ...where, kind }) },
      `${placeName(where)} · ${kindTitle(kind)}`,
    ),
  );
  return links.length > 0 && notice("info", t("You have unpublished edits elsewhere"), row(links));
}

/** @param {Settings} known @param {Freshness} fresh */
function connection({ source }, { error, since, hasFailed, isLoading }) {
  const product = CENTERS[source.split(":")[0] ?? ""] ?? t("Files");
  // Without the console's server, nothing is known of the center.
  const failed = error?.type === "offline" ? "unknown" : error?.isOutage ? "no answer" : "error";
  const [tone, state] = hasFailed
    ? ["bad", t(failed)]
    : isLoading || since
      ? ["plain", t("Loading…")]
      : ["good", t("connected")];
  return h(
    "div.connection",
    { title: source },
    h("span.dot", { class: tone }),
    `${product} · ${state}`,
  );
}
