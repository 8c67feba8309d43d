// The form for one rule. It edits a copy of the whole rule, so what it does not show is kept.

/**
 * @import { Diagnostic, Reading, Rule } from "../types.js"
 * @import { Draft } from "../state/draft.js"
 * @import { Props } from "../ui/dom.js"
 * @import { Field } from "./kinds.js"
 */
import { fromServer, t } from "../language/index.js";
import { ask, Failure } from "../state/api.js";
import { here } from "../state/route.js";
import { button, field, form, hint, input, row, select, submit, tick } from "../ui/controls.js";
import { closeDialog } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { failure, notice } from "../ui/parts.js";
import { ABOUT, fieldsOf, itemsOf } from "./kinds.js";
import { fault } from "./words.js";

const VALUE_TYPES = ["java.lang.String", "int", "long", "double", "float", "boolean", "char"];

export class RuleForm {
  busy = false;
  /** @type {Diagnostic | Failure | null} */
  #error = null;
  /** @type {Set<string>} The fields that it has shown at any time. */
  #shown = new Set();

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
    this.title = `${t(ABOUT[draft.kind].title)} · ${t(index === null ? "Add a rule" : "Edit")}`;
    this.original = this.rules[this.index];
    /** @type {Rule} Numbers are held as they are typed; the server reads them. */
    this.rule = { ...ABOUT[draft.kind].fresh, ...structuredClone(this.original) };
  }

  view() {
    const fields = fieldsOf(this.draft.kind, this.rule);
    for (const { name } of fields) this.#shown.add(name);
    const error = this.#error;
    const stray =
      error && !(error instanceof Failure) && !fields.some(({ name }) => name === error.field);
    // A field that is not shown keeps its place, so that the others keep their focus.
    const all = ABOUT[this.draft.kind].fields.map(
      (one) => fields.includes(one) && this.#field(one),
    );
    return form(
      () => this.#save(),
      h("div.fields", {}, all),
      error instanceof Failure && failure(error),
      stray && notice("bad", fault({ ...error, position: null, rule: null })),
      h(
        "footer",
        {},
        hint(t("Nothing is published yet.")),
        button(t("Cancel"), closeDialog),
        submit(t("Done")),
      ),
    );
  }

  /** @param {Field} field */
  #field({ name, label, type, hint: help }) {
    const value = this.rule[name];
    /** @param {unknown} value */
    const set = (value) => Object.assign(this.rule, { [name]: value });
    const error =
      this.#error instanceof Failure || this.#error?.field !== name ? null : this.#error;
    const props = { name, "aria-invalid": error !== null };
    const below = error
      ? h("span.error", { role: "alert" }, `${t(label)} ${fromServer(error.message)}`)
      : help && hint(t(help));
    if (type === "flag") {
      return h(
        "div.flag",
        {},
        tick(t(label), value === true, () => set(!value), props),
        below,
      );
    }
    if (type === "items") {
      return h("fieldset.wide", {}, h("legend", {}, t(label)), items(itemsOf(value), set), below);
    }
    if (Array.isArray(type)) {
      /** @type {[string, string][]} */
      const options = type.map(([code, words]) => [String(code), t(words)]);
      if (!type.some(([code]) => code === value)) options.push([String(value), String(value)]);
      return field(
        t(label),
        select(String(value), options, (code) => set(Number(code)), props),
        below,
      );
    }
    const text = type === "limit" && value === -1 ? "" : String(value ?? "");
    const placeholder = type === "limit" ? t("No limit") : null;
    return field(t(label), input(text, set, { ...props, placeholder }), below);
  }

  /** The rule without its blank fields, and those that the user's choices have made pointless. */
  #result() {
    const effective = fieldsOf(this.draft.kind, this.rule).map(({ name }) => name);
    const kept = Object.entries(this.rule).flatMap(([name, value]) => {
      if (effective.includes(name)) return value === "" ? [] : [[name, value]];
      return this.#shown.has(name) ? [] : [[name, this.original?.[name]]];
    });
    return Object.fromEntries(kept);
  }

  async #save() {
    if (this.busy) return;
    this.busy = true;
    const rule = this.#result();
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
      document.getElementsByName(this.#error.field ?? "")[0]?.focus();
    }
  }
}

/** @param {Rule[]} list @param {(list: Rule[]) => void} set */
function items(list, set) {
  const lines = list.map((item, index) => {
    /** @param {string} name @returns {(value: string) => void} */
    const setter = (name) => (value) => Object.assign(item, { [name]: value });
    const type = String(item.classType ?? VALUE_TYPES[0]);
    /** @type {[string, string][]} */
    const types = [...new Set([...VALUE_TYPES, type])].map((one) => [
      one,
      one.replace("java.lang.", ""),
    ]);
    /** @param {string} name @param {string} label @param {Props} [checks] */
    const text = (name, label, checks) =>
      input(String(item[name] ?? ""), setter(name), {
        ...checks,
        name: `item-${name}`,
        placeholder: label,
        "aria-label": label,
      });
    return row(
      text("object", t("Value")),
      select(type, types, setter("classType"), { "aria-label": t("Type in Java") }),
      // The reader calls this field `count` too, so its error would show at the rule's threshold.
      text("count", t("Threshold"), { required: true, pattern: " *\\d{1,10} *" }),
      button(t("Remove"), () => set(list.toSpliced(index, 1)), { class: "quiet" }),
    );
  });
  return h(
    "div.items",
    {},
    h("div.items", {}, lines),
    row(button(t("Add a value"), () => set([...list, {}]))),
  );
}
