// Choosing an app and an environment: from those that the center lists, or by typing.

/** @import { Place, PlaceList } from "../types.js" */
import { say, t } from "../language/index.js";
import { Remote } from "../state/remote.js";
import { link } from "../state/route.js";
import { field, form, hint, input, row, submit } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, card, empty, name, names, notice, table } from "../ui/parts.js";

/** @type {Remote<PlaceList>} */
export const livePlaces = new Remote(10_000);
const listing = new Listing();
const typed = { app: "", env: "" };

export function appsPage() {
  const open = () => {
    location.hash = link({ page: "rules", app: typed.app.trim(), env: typed.env.trim() });
  };
  const app = input(typed.app, (app) => (typed.app = app), { name: "app", required: true });
  const env = input(typed.env, (env) => (typed.env = env), { name: "env", placeholder: t("none") });
  const byName = form(
    open,
    row(field(t("App"), app), field(t("Environment"), env), submit(t("Open"))),
  );
  return [found(), unclear(), card(t("Open by name"), byName)];
}

function found() {
  const answer = livePlaces.read("places");
  if (!answer) return awaited(livePlaces.error);
  const unlisted =
    answer.unlisted && hint(`${t("The center does not list its keys.")} (${say(answer.unlisted)})`);
  const apps = [...Map.groupBy(answer.places, (place) => place.app)];
  if (apps.length === 0) {
    return card(
      null,
      empty(
        t("No apps found"),
        h("p", {}, t("Open one by name to write its first rules.")),
        unlisted,
      ),
    );
  }
  /** @param {Place} place */
  const environment = ({ app, env }) =>
    h("a.chip", { href: link({ page: "rules", app, env: env ?? "" }) }, env ?? t("no environment"));
  /** @param {[string, Place[]]} entry */
  const line = ([app, places]) => [name(app), h("span.chips", {}, places.map(environment))];
  return card(
    null,
    h("header", {}, h("h2", {}, t("In the center")), listing.search(t("Filter by app"))),
    listing.view(
      apps,
      ([app]) => app,
      (shown) => table([[t("App")], [t("Environment")]], shown.map(line)),
    ),
    unlisted,
  );
}

function unclear() {
  const keys = livePlaces.data?.unclear ?? [];
  const why = t("Each fits more than one app and environment. Open the right one by name.");
  return (
    keys.length > 0 &&
    notice("info", t("Keys whose owner is unclear"), h("p", {}, why), names(keys))
  );
}
