// The form for one rule, drawn from its kind's table. It edits a copy of the whole rule, so what it
// does not show is kept.

/**
 * @import { Diagnostic, Field, Reading, Rule } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 * @import { Child } from "../ui/dom.js"
 * @typedef {{field: string, index: number}} Within Where an object stands in the rule.
 */
import { pick, say, t } from "../language/index.js";
import { ask, Failure } from "../state/api.js";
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
import { closeDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { failure, notice } from "../ui/parts.js";
import { Described, fault, kindTitle } from "./words.js";

export class RuleForm {
  busy = false;
  /** @type {Diagnostic | Failure | null} */
  #error = null;
  /** Whether the form, as it is being drawn, shows the error beside a field. */
  #errorIsPlaced = false;

  /**
   * @param {Draft} draft
   * @param {number | null} index The rule's place, or null for a new one.
   * @param {() => void} [saved]
   */
  constructor(draft, index, saved) {
    this.draft = draft;
    this.rules = draft.reading?.rules ?? [];
    this.index = index ?? this.rules.length;
    this.saved = saved;
    this.title = `${kindTitle(draft.kind)} · ${t(index === null ? "Add a rule" : "Edit")}`;
    this.original = this.rules[this.index] ?? {};
    /** Numbers are held as they are typed; the server reads them. */
    this.rule = structuredClone(this.original);
  }

  view() {
    this.#errorIsPlaced = false;
    const controls = this.#controls(this.rule, null, (rule) => (this.rule = rule));
    const error = this.#errorIsPlaced ? null : this.#error;
    return form(
      () => this.#save(),
      h("div.fields", {}, controls),
      error instanceof Failure
        ? failure(error)
        : error && notice("bad", fault({ ...error, position: null, rule: null })),
      h(
        "footer",
        {},
        hint(t("Nothing is published yet.")),
        button(t("Cancel"), closeDialog),
        submit(t("Done")),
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
      const set = (value) => replace({ ...object, [one.name]: value });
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
      ? h("span.error", { role: "alert" }, `${label} ${say(error)}`)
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
        const inner = this.#controls(objectsIn(value)[0] ?? {}, { field: of.name, index: 0 }, set);
        return h(
          "fieldset.wide",
          {},
          h("legend", {}, label),
          h("div.fields.narrow", {}, inner),
          below,
        );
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
    if (this.busy) return;
    this.busy = true;
    const rule = result(fieldsOf(this.draft.kind), this.rule, this.original);
    /** @type {Reading | Failure} */
    const reading = await ask(here(`${this.draft.kind}/check`), { text: JSON.stringify([rule]) });
    this.#error = reading instanceof Failure ? reading : reading.error;
    if (!this.#error) {
      await this.draft.replaceRules(this.rules.toSpliced(this.index, 1, rule));
      this.#error = this.draft.error;
    }
    this.busy = false;
    if (!this.#error) {
      this.saved?.();
      closeDialog();
    } else if (!(this.#error instanceof Failure)) {
      document.getElementsByName(controlName(this.#error))[0]?.focus();
    }
  }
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
