/**
 * @import { Ack, Outcome } from "../types.js"
 * @import { Phrase } from "../language/index.js"
 */
import { say, t } from "../language/index.js";
import { h } from "../ui/dom.js";
import { names, notice } from "../ui/parts.js";

/** What the instances made of a write, and what else it did. @param {Phrase} done @param {Outcome | "made"} outcome */
export function outcomeView(done, outcome) {
  if (outcome === "made") {
    const how = t("The answer was lost, but the write was made. Fleet shows who runs it.");
    return [notice("warn", t(done), h("p", {}, how))];
  }
  if (done === "The guard has started") {
    return [
      notice(
        "good",
        t(done),
        h("p", {}, t("The console's server runs it, so you may close this tab.")),
      ),
    ];
  }
  return [
    answers(t(done), outcome.acks),
    ...outcome.notes.map((note) => notice("warn", say(note))),
  ];
}

/** @param {string} title @param {Outcome["acks"]} acks */
function answers(title, acks) {
  if (!acks) return notice("warn", title, h("p", {}, t("The instances could not be listed.")));
  const all = Object.entries(acks);
  if (all.length === 0) return notice("warn", title, h("p", {}, t("No live instances")));
  const others = all.filter(([, ack]) => ack.state !== "applied");
  const lines = [...Map.groupBy(others, ([, ack]) => words(ack))].map(([why, some]) =>
    h("p.row", {}, names(some.map(([id]) => id)), why),
  );
  const tally = t("{some} of {n} applied", { some: all.length - others.length, n: all.length });
  const refused = others.some(([, ack]) => ack.state === "refused");
  return notice(refused ? "bad" : others.length ? "warn" : "good", title, h("p", {}, tally), lines);
}

/** @param {Ack} ack */
function words(ack) {
  if (ack.state === "refused") return `${t("refused")}: ${ack.reason}`;
  return t(ack.state === "gone" ? "gone" : "no answer yet");
}
