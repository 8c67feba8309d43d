// The fleet's traffic: the latest answer, the part of it that is shown, and the last few minutes.

/** @import { Counts, Order, TrafficView } from "../types.js" */
import { KEPT } from "../ui/chart.js";
import { Listing } from "../ui/listing.js";
import { Remote } from "./remote.js";
import { perPlace } from "./route.js";
import { liveStatus } from "./status.js";

export const trafficView = perPlace(() => ({
  resources: new Listing(),
  order: /** @type {Order} */ ("trouble"),
  blocks: new Listing(),
  unreached: new Listing(),
  chosen: /** @type {string | null} */ (null),
}));

/** Of the resources that were shown at the time, and under null of all. @type {() => {at: number, calls: Map<string | null, Counts>}[]} */
export const samples = perPlace(() => []);

/** Instances that do not answer hold an answer up for 6 s. @type {Remote<TrafficView>} */
export const liveTraffic = new Remote(1000, { received: record, patience: 10_000 });

/** @param {TrafficView} traffic */
function record({ answered, total, resources, chosen }) {
  const [at, all] = [Date.now(), samples()];
  while (all[0] && at - all[0].at > KEPT) all.shift();
  /** @type {Map<string | null, Counts>} */
  const calls = new Map([[null, total.second]]);
  for (const row of [...resources.items, chosen])
    if (row) calls.set(row.resource, row.counts.second);
  if (answered > 0) all.push({ at, calls });
}

/** A rate from some time ago says nothing of now. The status is the first to show an outage. */
export function trafficIsOld() {
  return liveTraffic.isOld || Boolean(liveStatus.error?.isOutage);
}
