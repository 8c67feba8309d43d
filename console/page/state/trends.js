// The share of calls that a rollout's canaries and the rest block, over time.
//
// Instances report running totals, each at its own pace, and start them over at every step of the
// rollout. So each instance's recent calls are worked out by themselves, and then added up.

/**
 * @import { Traffic, Instance, Kind, RolloutStatus, FleetStatus } from "../types.js"
 * @import { Point } from "../ui/chart.js"
 */
import { KEPT } from "../ui/chart.js";

/** Milliseconds that a point looks back. It is longer than the slowest instance's pace. */
const WINDOW = 10_000;
/** The first moments of a step say little: a point waits for this many calls, or half a window. */
const ENOUGH_CALLS = 80;
/** @type {Traffic} */
const NO_CALLS = { passed: 0, blocked: 0 };

/** @type {Map<string, Trend>} */
let trends = new Map();

/** @param {FleetStatus} status */
export function recordTrends({ kinds, instances }) {
  const previous = trends;
  trends = new Map();
  for (const { kind, rollout } of kinds) {
    if (!rollout?.under_way) continue;
    const trend = previous.get(rollout.id) ?? new Trend();
    trend.record(kind, rollout, instances);
    trends.set(rollout.id, trend);
  }
}

/** @param {RolloutStatus} rollout */
export function trendOf(rollout) {
  return trends.get(rollout.id) ?? new Trend();
}

/** The calls that were blocked or, in a shadow, would have been. @param {Traffic} calls */
export function blockedOf(calls) {
  return calls.would_block ?? calls.blocked;
}

class Trend {
  /** @type {Point[]} */
  canaries = [];
  /** @type {Point[]} */
  rest = [];
  /** When it was widened, and to how many instances. @type {Point[]} */
  steps = [];
  /** @type {number | null} */
  #sequence = null;
  #stepSeenAt = 0;
  /** @type {Map<string, {at: number, calls: Traffic}[]>} */
  #totals = new Map();

  /** @param {Kind} kind @param {RolloutStatus} rollout @param {Instance[]} instances */
  record(kind, rollout, instances) {
    const at = Date.now();
    if (this.#sequence !== rollout.sequence) {
      if (this.#sequence !== null) this.steps.push({ at, value: rollout.canaries.length });
      this.#sequence = rollout.sequence;
      this.#stepSeenAt = at;
      this.#totals.clear();
    }
    const sums = { canaries: { all: 0, blocked: 0 }, rest: { all: 0, blocked: 0 } };
    for (const { id, kinds } of instances) {
      const report = kinds[kind];
      if (!report?.traffic || report.sequence !== rollout.sequence) continue;
      const [now, then] = [report.traffic, this.#earlier(id, at, report.traffic)];
      const sum = report.channel === "stable" ? sums.rest : sums.canaries;
      sum.all += count(now) - count(then);
      sum.blocked += blockedOf(now) - blockedOf(then);
    }
    const enough = at - this.#stepSeenAt < WINDOW / 2 ? ENOUGH_CALLS : 1;
    for (const group of /** @type {const} */ (["canaries", "rest"])) {
      const { all, blocked } = sums[group];
      this[group] = this[group].filter((point) => at - point.at <= KEPT);
      if (all >= enough) this[group].push({ at, value: Math.min(100, (100 * blocked) / all) });
    }
  }

  /**
   * Notes an instance's totals, and gives those of a window ago.
   * @param {string} id @param {number} at @param {Traffic} calls
   */
  #earlier(id, at, calls) {
    // Totals that go down are those of an instance that has restarted.
    const known = this.#totals.get(id)?.filter((old) => count(old.calls) <= count(calls)) ?? [];
    const start = known.findLastIndex((old) => at - old.at >= WINDOW);
    this.#totals.set(id, [...known.slice(Math.max(start, 0)), { at, calls }]);
    return known[start]?.calls ?? NO_CALLS;
  }
}

/** @param {Traffic} calls */
export function count(calls) {
  return calls.passed + calls.blocked;
}
