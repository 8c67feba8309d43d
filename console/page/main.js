// Starts the page, and chooses what it shows.

/**
 * @import { Settings, FleetStatus } from "./types.js"
 * @import { Child } from "./ui/dom.js"
 * @import { Phrase } from "./language/index.js"
 * @import { Screen } from "./frame.js"
 */
import { frame } from "./frame.js";
import { t } from "./language/index.js";
import { appsPage, livePlaces } from "./pages/apps.js";
import { fleetPage } from "./pages/fleet.js";
import { historyPage } from "./pages/history.js";
import { isOpen, rolloutsPage } from "./pages/rollouts.js";
import { rulesPage } from "./pages/rules.js";
import { signInPage } from "./pages/sign-in.js";
import { trafficPage } from "./pages/traffic.js";
import { login, signInFromAddress } from "./state/api.js";
import { anyDraftIsEdited, followEditedDrafts } from "./state/draft.js";
import { Remote } from "./state/remote.js";
import { here, link, route } from "./state/route.js";
import { liveStatus } from "./state/status.js";
import { setTables } from "./state/tables.js";
import { closeDialog } from "./ui/dialog.js";
import { h, redraw, start } from "./ui/dom.js";
import { awaited, badge } from "./ui/parts.js";

/** @type {Map<string, {title: Phrase, view: (status: FleetStatus) => Child[]}>} */
const PAGES = new Map([
  ["rules", { title: "Rules", view: rulesPage }],
  ["rollouts", { title: "Rollouts", view: rolloutsPage }],
  ["fleet", { title: "Fleet", view: fleetPage }],
  ["traffic", { title: "Traffic", view: trafficPage }],
  ["history", { title: "History", view: historyPage }],
]);

/** @type {Remote<Settings>} */
const settings = new Remote(null, ({ app, env, tables }) => {
  setTables(tables);
  if (app && !route().page) location.replace(link({ page: "rules", app, env: env ?? "" }));
});

/** @returns {Screen} */
function screen() {
  if (login.needed) return { title: t("Sign in"), content: signInPage(() => settings.expire()) };
  if (!settings.read("settings")) {
    return { title: "", content: [awaited(settings.error)], center: settings };
  }
  const page = PAGES.get(route().page);
  if (!page || !route().app) {
    return { title: t("Choose an app"), content: appsPage(), center: livePlaces };
  }
  const status = liveStatus.read(here("status"));
  if (status) followEditedDrafts(status);
  const content = status ? page.view(status) : [awaited(liveStatus.error)];
  return { title: t(page.title), content, links: links(status), center: liveStatus };
}

/** @param {FleetStatus | null} status */
function links(status) {
  const open = status?.kinds.filter(({ rollout }) => isOpen(rollout)).length ?? 0;
  const problems = status?.problems.length ?? 0;
  return [...PAGES].map(([page, { title }]) =>
    h(
      "a",
      { href: link({ page }), "aria-current": page === route().page && "page" },
      t(title),
      page === "rollouts" && open > 0 && badge("info", open),
      page === "fleet" && problems > 0 && badge("bad", problems),
    ),
  );
}

addEventListener("hashchange", () => {
  if (signInFromAddress()) settings.expire();
  closeDialog();
  redraw();
});
addEventListener("beforeunload", (event) => anyDraftIsEdited() && event.preventDefault());
document.addEventListener("visibilitychange", redraw);
signInFromAddress();
start(document.getElementById("root") ?? document.body, () => frame(settings.data, screen()));
