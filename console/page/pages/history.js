// The values that a key has had, with a way back to each, and the steps of its rollouts.

/**
 * @import { FleetStatus, HistoryEntry, Kind } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { say, t, time } from "../language/index.js";
import { review } from "../review/review.js";
import { changeList } from "../rules/changes.js";
import { Remote } from "../state/remote.js";
import { here, route } from "../state/route.js";
import { button, hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, empty, notice } from "../ui/parts.js";
import { kindTabs } from "./kind-tabs.js";

/** A diff with more changes than this is drawn only when it is asked for. */
const SHORT_DIFF = 8;

/** @type {Record<HistoryEntry["cause"], Phrase>} */
const CAUSES = {
  publish: "Published",
  apply: "Applied from files",
  promote: "Promoted",
  rollback: "Rolled back to #{to}",
  restore: "Restored from an instance",
  external: "Written outside Rulecast",
  start: "Rollout started",
  widen: "Rollout widened",
  abort: "Rollout aborted",
};

/** @type {Remote<HistoryEntry[]>} */
const history = new Remote(null);
/** The long diffs that are shown. @type {WeakMap<HistoryEntry, Listing>} */
const unfolded = new WeakMap();
/** @type {string | undefined} */
let shownState;

/** @param {FleetStatus} status */
export function historyPage(status) {
  const { kind } = route();
  const { stored, rollout } = status.kinds.find((of) => of.kind === kind) ?? {};
  const state = [stored?.version, rollout?.sequence, rollout?.state].join();
  if (state !== shownState) history.expire();
  shownState = state;
  const revisions = history.read(here(`${kind}/history`));
  if (!revisions) return [kindTabs(status), awaited(history.error)];
  const none = empty(
    t("No history yet"),
    h("p", {}, t("Every version of these rules will be listed here.")),
  );
  const latest = revisions.find(({ rollout, overwritten }) => !rollout && !overwritten);
  const entries = revisions.map((revision) => entry(kind, revision, revision === latest));
  return [kindTabs(status), ...(entries.length ? entries : [card(null, none)])];
}

/** @param {Kind} kind @param {HistoryEntry} revision @param {boolean} isCurrent */
function entry(kind, revision, isCurrent) {
  const { number, at, author, message, digest, changes, problem, rollout, overwritten } = revision;
  const back = button(t("Roll back to this…"), () => review(kind, "rollback", { to: number }));
  const listing = unfolded.get(revision);
  const unfold = button(
    t("Show {n} changes", { n: changes.length }),
    () => unfolded.set(revision, new Listing()),
    { class: "quiet" },
  );
  const diff =
    listing || changes.length <= SHORT_DIFF
      ? changeList(kind, changes, listing)
      : h("div", {}, unfold);
  const facts = [
    message && cause(revision),
    author,
    at === null ? t("time unknown") : time(at),
    rollout && t("rollout {id}", { id: rollout }),
    digest?.slice(0, 12),
  ];
  return card(
    null,
    h(
      "header",
      {},
      h(
        "div",
        {},
        h(
          "h2",
          {},
          h("span.ordinal", {}, `#${number}`),
          h("bdi", {}, message || cause(revision)),
          overwritten && badge("warn", t("overwritten at once")),
        ),
        hint(facts.filter(Boolean).join(" · ")),
      ),
      isCurrent ? badge("good", t("stored now")) : !problem && !rollout && back,
    ),
    problem ? notice("warn", say(problem)) : !rollout && diff,
  );
}

/** @param {HistoryEntry} revision */
function cause(revision) {
  const undoesAll = revision.cause === "rollback" && revision.to === 0;
  return t(
    undoesAll ? "Rolled back to before the first version" : CAUSES[revision.cause],
    revision,
  );
}
