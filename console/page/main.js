// Starts the page, and chooses what it shows.

/**
 * @import { Summary } from "./types.js"
 * @import { Child } from "./ui/dom.js"
 * @import { Phrase } from "./language/index.js"
 * @import { Screen } from "./frame.js"
 */
import { frame } from "./frame.js";
import { t } from "./language/index.js";
import { fleetPage } from "./pages/fleet.js";
import { historyPage } from "./pages/history.js";
import { overviewScreen } from "./pages/overview.js";
import { rolloutsPage } from "./pages/rollouts.js";
import { rulesPage } from "./pages/rules.js";
import { signInPage } from "./pages/sign-in.js";
import { offBanner, switchCount, switchesPage } from "./pages/switches.js";
import { trafficPage } from "./pages/traffic.js";
import { login, signInFromAddress } from "./state/api.js";
import { editedDrafts, followEditedDrafts } from "./state/draft.js";
import { beginDrawing } from "./state/remote.js";
import { here, link, route } from "./state/route.js";
import { liveStatus, settings } from "./state/status.js";
import { closeDialog } from "./ui/dialog.js";
import { h, redraw, start } from "./ui/dom.js";
import { awaited, badge } from "./ui/parts.js";

/** @type {Map<string, {title: Phrase, view: (status: Summary) => Child[]}>} */
const PAGES = new Map([
  ["rules", { title: "Rules", view: rulesPage }],
  ["rollouts", { title: "Rollouts", view: rolloutsPage }],
  ["fleet", { title: "Fleet", view: fleetPage }],
  ["traffic", { title: "Traffic", view: trafficPage }],
  ["switches", { title: "Switches", view: switchesPage }],
  ["history", { title: "History", view: historyPage }],
]);

/** @returns {Screen} */
function screen() {
  beginDrawing();
  if (login.needed) return { title: t("Sign in"), content: signInPage() };
  if (!settings.read("settings")) return { title: "", content: [awaited(settings.error)] };
  const page = PAGES.get(route().page);
  if (!page || !route().app) return overviewScreen();
  const status = liveStatus.read(here("status"));
  if (status) followEditedDrafts(status);
  return {
    title: t(page.title),
    content: status ? page.view(status) : [awaited(liveStatus.error)],
    links: links(status),
    banner: status && offBanner(status),
  };
}

/** @param {Summary | null} status */
function links(status) {
  const open = status?.kinds.filter(({ rollout }) => rollout).length ?? 0;
  const problems = status?.problems.length ?? 0;
  const off = status ? switchCount(status) : 0;
  return [...PAGES].map(([page, { title }]) =>
    h(
      "a",
      { href: link({ page }), "aria-current": page === route().page && "page" },
      t(title),
      page === "rollouts" && open > 0 && badge("info", open),
      page === "fleet" && problems > 0 && badge("bad", problems),
      page === "switches" && off > 0 && badge("bad", off),
    ),
  );
}

addEventListener("hashchange", () => {
  if (signInFromAddress()) settings.expire();
  closeDialog();
  redraw();
});
addEventListener("beforeunload", (event) => editedDrafts().length > 0 && event.preventDefault());
document.addEventListener("visibilitychange", redraw);
// Answers grow old, and charts move on, while nothing happens.
setInterval(() => document.hidden || redraw(), 1000);
signInFromAddress();
start(document.getElementById("root") ?? document.body, () => frame(screen()));
