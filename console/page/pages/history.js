// The values that a key has had, with a way back to each, and the steps of its rollouts.

/**
 * @import { EntryView, HistoryEntry, HistoryView, Kind, Summary, SwitchRevision } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { say, t, time } from "../language/index.js";
import { review } from "../review/review.js";
import { changeList } from "../rules/changes.js";
import { switchChangeWords } from "../rules/scopes.js";
import { Remote } from "../state/remote.js";
import { here, perPlace, route } from "../state/route.js";
import { mayWrite } from "../state/status.js";
import { button, hint } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { Listing } from "../ui/listing.js";
import { awaited, badge, card, empty, notice, table } from "../ui/parts.js";
import { kindTabs } from "./kind-tabs.js";

/** A diff with more changes than this is drawn only when it is asked for. */
const SHORT_DIFF = 8;
const SWITCHES_LISTED = 10;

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

/** @type {Remote<HistoryView>} */
const history = new Remote(1000);
/** @type {Remote<SwitchRevision[]>} */
const switched = new Remote(5000);
const pages = perPlace(() => new Listing());
/** The long diffs that are shown, by the numbers of their entries. @type {(kind: Kind) => Map<number, Listing>} */
const unfolded = perPlace(() => new Map());

/** @param {Summary} status */
export function historyPage(status) {
  const { kind } = route();
  const found = history.read(here(`${kind}/history`), pages(kind));
  const switches = switchesCard(switched.read(here(`${kind}/switched`)) ?? []);
  if (!found) return [kindTabs(status), awaited(history.error)];
  const none = empty(
    t("No history yet"),
    h("p", {}, t("Every version of these rules will be listed here.")),
  );
  /** @param {EntryView[]} shown */
  const show = (shown) =>
    h(
      "div.stack",
      {},
      shown.map((one) => entry(kind, one, one.entry.number === found.current)),
    );
  const entries = found.entries.total > 0 && pages(kind).slice(found.entries, show, found.per_page);
  return [kindTabs(status), entries || card(null, none), switches];
}

/** @param {SwitchRevision[]} all */
function switchesCard(all) {
  const rows = all.slice(0, SWITCHES_LISTED).map(({ at, author, message, switches }) => [
    h(
      "div",
      {},
      switches.map((change) => h("div", {}, switchChangeWords(change))),
    ),
    message,
    author ?? t("Written outside Rulecast"),
    at === null ? t("time unknown") : time(at),
  ]);
  return (
    rows.length > 0 &&
    card(t("Switches"), table([[t("Rules")], [t("Why")], [t("Who")], [t("When")]], rows))
  );
}

/** @param {Kind} kind @param {EntryView} view @param {boolean} isCurrent */
function entry(kind, { entry: revision, changed }, isCurrent) {
  const { number, at, author, message, digest, changes, problem, rollout, overwritten } = revision;
  const back = button(t("Roll back to this…"), () => review(kind, "rollback", { to: number }));
  const listing = unfolded(kind).get(number);
  const unfold = button(
    t("Show {n} changes", { n: changed }),
    () => unfolded(kind).set(number, new Listing()),
    { class: "quiet" },
  );
  const more = changed > changes.length && hint(t("and {n} more", { n: changed - changes.length }));
  const diff =
    listing || changed <= SHORT_DIFF
      ? [changeList(kind, changes, listing), more]
      : h("div", {}, unfold);
  const now = revision.restorable
    ? badge("good", t("stored now"))
    : badge("bad", t(digest ? "stored now, and not valid" : "deleted now"));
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
      isCurrent ? now : revision.restorable && mayWrite() && back,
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
