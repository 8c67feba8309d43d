/** @import { FleetStatus } from "../types.js" */
import { Remote } from "./remote.js";
import { recordTrends } from "./trends.js";

/** What is stored and who runs it. Every page of an app shows some of it. @type {Remote<FleetStatus>} */
export const liveStatus = new Remote(1000, recordTrends);
