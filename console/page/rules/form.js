// The form for one rule, drawn from its kind's table. It edits a copy of the whole rule, so what it
// does not show is kept.

/**
 * @import { Diagnostic, Field, Reading, Rule } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 * @import { Child } from "../ui/dom.js"
 * @typedef {{field: string, index: number}} Within Where an object stands in the rule.
 */
import { pick, t } from "../language/index.js";
import { ask, Failure } from "../state/api.js";
import { rulesOf } from "../state/lines.js";
import { here } from "../state/route.js";
import {
  fieldsOf,
  hasEffect,
  isUnset,
  meaningOf,
  objectsIn,
  withDefaults,
} from "../state/tables.js";
import { button, field, form, hint, input, row, select, submit, tick } from "../ui/controls.js";
import { closeDialog, dialogIsOpen } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { failure, notice } from "../ui/parts.js";
import { Described, fault, kindTitle } from "./words.js";

/** How long the server may take to read a rule, in milliseconds. */
const PATIENCE = 20_000;

export class RuleForm {
  filled = false;
  #isSaving = false;
  /** @type {Diagnostic | Failure | null} */
  #error = null;
  /** Whether the form, as it is being drawn, shows the error beside a field. */
  #errorIsPlaced = false;

  /**
   * @param {Draft} draft
   * @param {number | null} index The rule's place, or null for a new one.
   * @param {{proposed?: Rule, advice?: string, saved?: () => unknown}} [options] Fields that the
   *   form starts with, and why.
   */
  constructor(draft, index, { proposed, advice, saved } = {}) {
    this.draft = draft;
    this.lines = draft.reading?.lines ?? [];
    this.index = index ?? this.lines.length;
    this.advice = advice;
    this.saved = saved;
    this.title = `${kindTitle(draft.kind)} · ${t(index === null ? "Add a rule" : "Edit")}`;
    this.original = rulesOf(this.lines)[this.index] ?? {};
    /** Numbers are held as they are typed; the server reads them. @type {Rule} */
    this.rule = structuredClone({ ...this.original, ...proposed });
  }

  view() {
    this.#errorIsPlaced = false;
    const controls = this.#controls(this.rule, null, (rule) => {
      // An error is about what was sent, and its place may now be another field's.
      [this.rule, this.filled, this.#error] = [rule, true, null];
    });
    const error = this.#errorIsPlaced ? null : this.#error;
    return form(
      () => this.#save(),
      this.advice && notice("info", t("A suggested threshold"), h("p", {}, this.advice)),
      h("div.fields", {}, controls),
      error instanceof Failure
        ? failure(error)
        : error && notice("bad", fault({ ...error, position: null, rule: null }, this.draft.kind)),
      h(
        "footer",
        {},
        hint(t("Nothing is published yet.")),
        button(t("Cancel"), closeDialog),
        submit(t("Done"), { "aria-disabled": this.#isSaving }),
      ),
    );
  }

  /**
   * A field that has no effect keeps its place, so that the others keep their focus.
   * @param {Rule} object @param {Within | null} within @param {(object: Rule) => void} replace
   * @returns {Child[]}
   */
  #controls(object, within, replace) {
    const described = new Described(this.draft.kind, object, within?.field);
    return described.fields.map((one) => {
      /** @param {unknown} value */
      const set = (value) =>
        replace(withUnitsKept(described.fields, object, { ...object, [one.name]: value }));
      return hasEffect(one, described.values) && this.#control(one, described, within, set);
    });
  }

  /**
   * @param {Field} of @param {Described} described @param {Within | null} within
   * @param {(value: unknown) => void} set
   */
  #control(of, described, within, set) {
    const [label, value] = [described.label(of.name), described.values[of.name]];
    const name = controlName({ field: of.name, within });
    const error = this.#error instanceof Failure ? null : this.#error;
    const isAtFault = error !== null && controlName(error) === name;
    this.#errorIsPlaced ||= isAtFault;
    const props = { name, "aria-invalid": isAtFault };
    const below = isAtFault
      ? h("span.error", { role: "alert" }, `${label} ${described.inLabels(error)}`)
      : help(of, described);
    switch (of.type) {
      case "flag":
        return h(
          "div.flag",
          {},
          tick(label, value === true, () => set(!value), props),
          below,
        );
      case "code": {
        const offered = of.codes.filter(
          ({ code }) => code === value || !of.idleCodes.includes(code),
        );
        /** @type {[string, string][]} */
        const options = offered.map((code) => [String(code.code), described.choice(of.name, code)]);
        return field(
          label,
          select(String(value), options, (code) => set(Number(code)), props),
          below,
        );
      }
      case "object": {
        // An object that is part of the role makes another rule just by being there.
        const isThere = !of.role || Boolean(value);
        const legend = of.role ? tick(label, isThere, () => set(isThere ? "" : {}), props) : label;
        const inner = this.#controls(objectsIn(value)[0] ?? {}, { field: of.name, index: 0 }, set);
        const fields = isThere && h("div.fields.narrow", {}, inner);
        return h("fieldset.wide", {}, h("legend", {}, legend), fields, below);
      }
      case "list":
        return h(
          "fieldset.wide",
          {},
          h("legend", {}, label),
          this.#list(of, objectsIn(value), set),
          below,
        );
      default: {
        const placeholder = of.negativeIsUnset ? t("No limit") : null;
        const text = isUnset(of, value) ? "" : String(value);
        return field(label, input(text, set, { ...props, placeholder }), below);
      }
    }
  }

  /** @param {Field} of @param {Rule[]} list @param {(list: Rule[]) => void} set */
  #list({ name }, list, set) {
    const lines = list.map((entry, index) =>
      h(
        "div.entry",
        {},
        this.#controls(entry, { field: name, index }, (entry) => set(list.with(index, entry))),
        button(t("Remove"), () => set(list.toSpliced(index, 1)), { class: "quiet" }),
      ),
    );
    const add = button(t("Add a value"), () => set([...list, {}]));
    return h("div.items", {}, h("div.items", {}, lines), row(add));
  }

  async #save() {
    if (this.#isSaving) return;
    this.#isSaving = true;
    const [typed, fields] = [this.rule, fieldsOf(this.draft.kind)];
    // On a slow link, the user may have cancelled or typed on before an answer comes.
    const isWanted = () => dialogIsOpen(this) && this.rule === typed;
    const line = JSON.stringify(result(fields, typed, this.original));
    let error = negativeLimit(fields, typed) ?? (await this.#faultOf(line));
    if (!error) {
      await this.draft.replaceRules(this.lines.toSpliced(this.index, 1, line), isWanted);
      error = this.draft.error;
    }
    this.#isSaving = false;
    if (!isWanted()) return;
    this.#error = error;
    if (!error) {
      closeDialog();
      this.saved?.();
    } else if (!(error instanceof Failure)) {
      document.getElementsByName(controlName(error))[0]?.focus();
    }
  }

  /** @param {string} line */
  async #faultOf(line) {
    /** @type {Reading | Failure} */
    const reading = await ask(here(`${this.draft.kind}/check`), { text: `[${line}]` }, PATIENCE);
    return reading instanceof Failure ? reading : reading.error;
  }
}

/** A number does not carry over to another unit, as a share of 0.5 would to 0.5 ms. @param {Field[]} fields @param {Rule} before @param {Rule} after */
function withUnitsKept(fields, before, after) {
  const [old, now] = [withDefaults(fields, before), withDefaults(fields, after)];
  const changed = fields.filter((field) => {
    const [was, is] = [meaningOf(field, old)?.unit, meaningOf(field, now)?.unit];
    return was && is && was !== is;
  });
  return { ...after, ...Object.fromEntries(changed.map(({ name }) => [name, ""])) };
}

/** A document takes a negative limit for none, but in a form that is a slip. @param {Field[]} fields @param {Rule} rule @returns {Diagnostic | undefined} */
function negativeLimit(fields, rule) {
  const isTypedNegative = (/** @type {unknown} */ value) =>
    typeof value === "string" && Number(value) < 0;
  const field = fields.find((one) => one.negativeIsUnset && isTypedNegative(rule[one.name]))?.name;
  const nowhere = {
    position: null,
    rule: null,
    resource: null,
    within: null,
    code: "",
    params: null,
  };
  const message = t("must be 0 or more; leave it blank for no limit");
  return field ? { ...nowhere, field, message } : undefined;
}

/** @param {{field: string | null, within: Within | null}} place */
function controlName({ field, within }) {
  return within ? `${within.field}.${within.index}.${field}` : `${field}`;
}

/** A field's hint, or else its range. @param {Field} of @param {Described} described */
function help(of, described) {
  const [words, meaning] = [described.words(of.name), meaningOf(of, described.values)];
  if (words.hint) return hint(pick(words.hint));
  return typeof meaning?.max === "number" && hint(t("From {min} to {max}", meaning));
}

/**
 * An edited object without its blank fields. One that the user's choices have made pointless is as
 * it was before.
 * @param {Field[]} fields @param {Rule} edited @param {Rule} original @returns {Rule}
 */
function result(fields, edited, original) {
  const [values, kept] = [withDefaults(fields, edited), { ...edited }];
  for (const field of fields) {
    const { name } = field;
    if (!hasEffect(field, values)) kept[name] = original[name];
    else if (edited[name] === "") kept[name] = undefined;
    else if ("fields" in field && edited[name]) {
      const objects = objectsIn(edited[name]).map((one) => result(field.fields, one, one));
      kept[name] = field.type === "list" ? objects : objects[0];
    }
  }
  return kept;
}
