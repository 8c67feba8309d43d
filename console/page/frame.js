// What stands around every page: the navigation, and the state of the connection.

/**
 * @import { Settings } from "./types.js"
 * @import { Child } from "./ui/dom.js"
 * @import { Failure } from "./state/api.js"
 */
import { locale, switchLanguage, t } from "./language/index.js";
import { link, route } from "./state/route.js";
import { button } from "./ui/controls.js";
import { dialogView } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { failure } from "./ui/parts.js";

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
 * @property {Child[]} [links]
 * @property {{data: unknown, error: Failure | null}} [center] The latest news of the center.
 */

/** @param {Settings | null} settings @param {Screen} screen */
export function frame(settings, { title, content, links = [], center }) {
  const { app, env, page } = route();
  document.documentElement.lang = locale();
  document.title = [title, app, "Rulecast"].filter(Boolean).join(" · ");
  const outage = center?.error?.isOutage ? center.error : null;
  const advice = t(
    "Instances keep their last good rules, and your edits are kept. The console keeps trying.",
  );
  const place = h(
    "a.place",
    { href: link({ page: "apps" }), title: t("Choose an app") },
    h("bdi", {}, app),
    h("bdi.hint", {}, env || t("no environment")),
  );
  const other =
    locale() === "en" ? { label: "中文", lang: "zh-CN" } : { label: "English", lang: "en" };
  return [
    button(t("Skip to the content"), focusContent, { class: "skip" }),
    h(
      "aside",
      {},
      h("div.brand", {}, h("img", { src: "icon.svg", alt: "" }), "Rulecast"),
      app && place,
      h("nav", { "aria-label": t("Pages") }, links),
      settings && center && connection(settings, center),
      button(other.label, switchLanguage, { class: "quiet", lang: other.lang }),
    ),
    h(
      "main",
      { tabindex: -1 },
      h("h1", {}, title),
      outage && failure(outage, advice),
      center?.data && center.error && !outage ? failure(center.error) : null,
      h("div.stack", { key: [page, app, env].join("/") }, content),
    ),
    dialogView(),
  ];
}

function focusContent() {
  document.querySelector("main")?.focus();
}

/** @param {Settings} settings @param {NonNullable<Screen["center"]>} center */
function connection({ source }, { data, error }) {
  const product = CENTERS[source.split(":")[0] ?? ""] ?? t("Files");
  const [tone, state] = error
    ? ["bad", t(error.isOutage ? "no answer" : "error")]
    : data
      ? ["good", t("connected")]
      : ["plain", t("Loading…")];
  return h(
    "div.connection",
    { title: source },
    h("span.dot", { class: tone }),
    `${product} · ${state}`,
  );
}
