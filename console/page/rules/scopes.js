// The rules that a switch is about, in plain words.

/** @import { Switch, SwitchChange, SwitchScope } from "../types.js" */
import { t, time } from "../language/index.js";
import { kindNamed } from "../state/tables.js";
import { kindTitle } from "./words.js";

/** @param {SwitchScope} scope */
function scopeWords({ kind, resource, instance }) {
  const known = kindNamed(kind);
  const parts = [
    known ? kindTitle(known) : (kind ?? t("Every kind")),
    resource ?? t("all resources"),
    instance && t("on {instance}", { instance }),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {Switch} off */
export function switchWords(off) {
  const except = [...(off.kind ? [] : [kindTitle("authority")]), ...off.except.map(scopeWords)];
  const words = scopeWords(off);
  return except.length > 0
    ? t("{words} (but not {except})", { words, except: except.join("; ") })
    : words;
}

/** @param {SwitchChange} change */
export function switchChangeWords(change) {
  if (change.change === "enabled") return t("On: {words}", { words: scopeWords(change) });
  const end = change.until
    ? t("until {time}", { time: time(change.until) })
    : t("until it is turned on");
  return `${t("Off: {words}", { words: switchWords(change) })} · ${end}`;
}
