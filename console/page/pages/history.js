// The values that a key has had, with a way back to each.

/** @import { Kind, Revision, Status } from "../types.js" */
import { fromServer, t, time } from "../language/index.js";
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

/** @type {Remote<Revision[]>} */
const history = new Remote(null);
/** The long diffs that are shown. @type {WeakMap<Revision, Listing>} */
const unfolded = new WeakMap();
/** @type {string | undefined} */
let shownVersion;

/** @param {Status} status */
export function historyPage(status) {
  const { kind } = route();
  const version = status.kinds.find((of) => of.kind === kind)?.stored?.version;
  if (version !== shownVersion) history.expire();
  shownVersion = version;
  const revisions = history.read(here(`${kind}/history`));
  if (!revisions) return [kindTabs(status), awaited(history.error)];
  const none = empty(
    t("No history yet"),
    h("p", {}, t("Every version of these rules will be listed here.")),
  );
  const versions = revisions.filter((revision) => !revision.rollout);
  const entries = versions.map((revision, index) => entry(kind, revision, index === 0));
  return [kindTabs(status), ...(entries.length ? entries : [card(null, none)])];
}

/** @param {Kind} kind @param {Revision} revision @param {boolean} isCurrent */
function entry(kind, revision, isCurrent) {
  const { number, at, author, message, digest, changes, problem } = revision;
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
  const facts = [message && cause(revision), author, at && time(at), digest?.slice(0, 12)];
  return card(
    null,
    h(
      "header",
      {},
      h(
        "div",
        {},
        h("h2", {}, h("span.ordinal", {}, `#${number}`), h("bdi", {}, message || cause(revision))),
        hint(facts.filter(Boolean).join(" · ")),
      ),
      isCurrent ? badge("good", t("stored now")) : !problem && back,
    ),
    problem ? notice("warn", fromServer(problem.message)) : diff,
  );
}

/** @param {Revision} revision */
function cause({ cause, to }) {
  if (cause === "rollback") return t("Rolled back to #{to}", { to });
  if (cause === "external") return t("Written outside Rulecast");
  return t(cause === "promote" ? "Promoted" : "Published");
}
