// The share of calls that a rollout's changed rules block, on its canaries and under the stable
// rules, over time. The server gives running totals, which start over at every step.

/**
 * @import { Assessment, RolloutStatus, RolloutView } from "../types.js"
 * @import { Point } from "../ui/chart.js"
 * @typedef {{at: number, calls: number, blocked: number}} Totals
 */
import { KEPT } from "../ui/chart.js";

/** Milliseconds that a point looks back. */
const WINDOW = 10_000;
/** The first moments of a step say little: a point waits for this many calls, or half a window. */
const ENOUGH_CALLS = 80;

/** @type {Map<string, Trend>} */
let trends = new Map();

/** @param {RolloutView[]} views */
export function recordTrends(views) {
  const previous = trends;
  trends = new Map();
  for (const { rollout, canaries } of views) {
    if (!rollout.under_way) continue;
    const trend = previous.get(rollout.id) ?? new Trend();
    trend.record(rollout, canaries.total);
    trends.set(rollout.id, trend);
  }
}

/** @param {RolloutStatus} rollout */
export function trendOf(rollout) {
  return trends.get(rollout.id) ?? new Trend();
}

class Trend {
  /** @type {Point[]} */
  canaries = [];
  /** @type {Point[]} */
  baseline = [];
  /** When it was widened, and to how many instances. @type {Point[]} */
  steps = [];
  /** @type {number | null} */
  #step = null;
  #stepSeenAt = 0;
  /** @type {Record<"canaries" | "baseline", Totals[]>} */
  #totals = { canaries: [], baseline: [] };

  /** @param {RolloutStatus} rollout @param {number} canaries */
  record({ step, health }, canaries) {
    const at = Date.now();
    if (this.#step !== step) {
      if (this.#step !== null) this.steps.push({ at, value: canaries });
      this.#step = step;
      this.#stepSeenAt = at;
      this.#totals = { canaries: [], baseline: [] };
    }
    const enough = at - this.#stepSeenAt < WINDOW / 2 ? ENOUGH_CALLS : 1;
    for (const side of /** @type {const} */ (["canaries", "baseline"])) {
      const { calls, blocked } = this.#recent(side, at, health.rules);
      this[side] = this[side].filter((point) => at - point.at <= KEPT);
      if (calls >= enough) this[side].push({ at, value: Math.min(100, (100 * blocked) / calls) });
    }
  }

  /**
   * Notes one side's totals, and gives what they have grown by in the last window.
   * @param {"canaries" | "baseline"} side @param {number} at @param {Assessment[]} rules
   */
  #recent(side, at, rules) {
    const now = { at, calls: 0, blocked: 0 };
    for (const rule of rules) {
      now.calls += rule[side].calls;
      now.blocked += rule[side].blocked;
    }
    // With no stable instances, the baseline is from before the rollout, and does not grow.
    if (side === "baseline" && rules.every(({ against }) => against === "before")) return now;
    // Totals go down when an instance leaves.
    const known = this.#totals[side].filter(
      (old) => old.calls <= now.calls && old.blocked <= now.blocked,
    );
    const start = known.findLastIndex((old) => at - old.at >= WINDOW);
    this.#totals[side] = [...known.slice(Math.max(start, 0)), now];
    const then = known[start] ?? { calls: 0, blocked: 0 };
    return { calls: now.calls - then.calls, blocked: now.blocked - then.blocked };
  }
}
