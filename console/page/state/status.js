// What every page needs: the console's settings, and the state of the chosen app.

/** @import { Settings, Summary } from "../types.js" */
import { Remote } from "./remote.js";
import { link, route } from "./route.js";
import { setTables } from "./tables.js";

/** @type {Remote<Settings>} */
export const settings = new Remote(null, {
  received: ({ app, env, tables }) => {
    setTables(tables);
    if (app && !route().page) location.replace(link({ page: "rules", app, env: env ?? "" }));
  },
});

/** @type {Remote<Summary>} */
export const liveStatus = new Remote(1000);

/** Whether the page offers changes. The server refuses them all the same. */
export function mayWrite() {
  return settings.data?.restriction === null;
}
