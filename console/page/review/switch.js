// The review of switching rules off, or on again.

/**
 * @import { Flip, SwitchProposal, SwitchScope } from "../types.js"
 * @import { Fields } from "./fields.js"
 * @import { Subject } from "./write.js"
 */
import { say, t } from "../language/index.js";
import { switchChangeWords } from "../rules/scopes.js";
import { kindTitle, subject, summary } from "../rules/words.js";
import { placeName } from "../state/route.js";
import { allKinds } from "../state/tables.js";
import { field, hint, select } from "../ui/controls.js";
import { openDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { table } from "../ui/parts.js";
import { Write } from "./write.js";

/** @param {boolean} off @param {Partial<SwitchScope>} [scope] */
export function reviewSwitch(off, scope = {}) {
  openDialog(new Write(new SwitchReview(off, scope)));
}

/** @implements {Subject<SwitchProposal>} */
class SwitchReview {
  path = "switches";
  note = { message: "" };
  #typed;
  #given;

  /** @param {boolean} off @param {Partial<SwitchScope>} scope */
  constructor(off, { kind, resource, instance }) {
    this.off = off;
    /** @type {Subject<SwitchProposal>["words"]} */
    this.words = off
      ? { verb: "Switch off", done: "Switched off", danger: true }
      : { verb: "Turn on", done: "Turned on" };
    this.title = `${t(this.words.verb)} · ${placeName()}`;
    this.#given = { kind: kind ?? "", resource: resource ?? "", instance: instance ?? "" };
    this.#typed = { ...this.#given, time: "30m" };
  }

  /** @returns {Flip} */
  change() {
    const scope = {
      kind: this.#typed.kind || null,
      resource: this.#name("resource"),
      instance: this.#name("instance"),
    };
    return { off: this.off, scope, time: this.#typed.time };
  }

  /** Spaces around a name are a slip, unless the name came with them. @param {"resource" | "instance"} field */
  #name(field) {
    const text = this.#typed[field];
    return (text === this.#given[field] ? text : text.trim()) || null;
  }

  /** @param {Fields} fields */
  controls(fields) {
    const typed = this.#typed;
    /** @type {[string, string][]} */
    const kinds = allKinds().map((kind) => [kind, kindTitle(kind)]);
    /** @param {string} kind */
    const choose = (kind) => {
      typed.kind = kind;
      fields.changed(false);
    };
    const all = [
      field(
        t("Kind"),
        select(typed.kind, [["", t("Every kind")], ...kinds], choose, { name: "kind" }),
      ),
      fields.text(typed, "resource", "Resource", { placeholder: t("all resources") }),
      fields.text(typed, "instance", "Instance", { placeholder: t("all instances") }),
      this.off && fields.text(typed, "time", "For", { help: "Blank is until it is turned on" }),
    ];
    return [h("div.fields", {}, all)];
  }

  /** @param {SwitchProposal} plan */
  describe({ changes, rules: { items, total } }) {
    const rows = items.map(({ kind, rule }) => [
      subject(rule),
      kindTitle(kind),
      summary(kind, rule),
    ]);
    return [
      ...changes.map((change) => h("h3", {}, switchChangeWords(change))),
      total > 0 && h("p", {}, t("{n} rule stops blocking:|{n} rules stop blocking:", { n: total })),
      total > 0 && table([[t("Resource")], [t("Kind")], [t("Rule")]], rows),
      total > items.length && hint(t("and {n} more", { n: total - items.length })),
    ];
  }

  /** @param {SwitchProposal} plan */
  warnings({ notes }) {
    const isWide = this.off && this.#name("resource") === null;
    return [
      ...(isWide
        ? [{ text: t("This switches off the rules of every resource."), grave: true }]
        : []),
      ...notes.map((note) => ({ text: say(note) })),
    ];
  }
}
