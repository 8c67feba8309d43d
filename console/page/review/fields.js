// The fields of a write's dialog. The server reads them, and its refusal stands at the one at fault.

/**
 * @import { Phrase } from "../language/index.js"
 * @import { Failure } from "../state/api.js"
 */
import { say, t } from "../language/index.js";
import { field, hint, input } from "../ui/controls.js";
import { h } from "../ui/dom.js";

/** The fields that a refusal can be about, by its code. @type {Record<string, string[]>} */
const AT_FAULT = {
  "bad-share": ["share"],
  "share-without-presence": ["share"],
  "bad-label": ["labels"],
  "label-twice": ["labels"],
  "bad-network": ["networks"],
  "bad-steps": ["steps"],
  "bad-time": ["bake", "wait", "time"],
  "not-changed": ["accepted", "blocks"],
};

export class Fields {
  /** Whether one of the fields that have been drawn shows the refusal. */
  showsRefusal = false;

  /** @param {Failure | null} refusal @param {(isTyped: boolean) => void} changed */
  constructor(refusal, changed) {
    this.refusal = refusal;
    this.changed = changed;
  }

  /**
   * @template {string} Name
   * @param {Record<NoInfer<Name>, string>} values
   * @param {Name} name
   * @param {Phrase} label
   * @param {{example?: string, placeholder?: string, help?: Phrase}} [words]
   */
  text(values, name, label, { example, placeholder, help } = {}) {
    /** @param {string} value */
    const set = (value) => {
      values[name] = value;
      this.changed(true);
    };
    const said = this.refusal?.said;
    const named =
      said?.code === "bad-limit" ? [Object(said.params).field] : AT_FAULT[said?.code ?? ""];
    // Of several such fields, it is the one that has the text which the refusal quotes.
    const { text, name: rule } = Object(said?.code && said.params);
    const isAtFault =
      named?.includes(name) && (named.length === 1 || values[name].includes(text ?? rule));
    const fault = said && isAtFault && h("span.error", { role: "alert" }, say(said));
    this.showsRefusal ||= Boolean(fault);
    const props = {
      name,
      placeholder: example ? t("e.g. {example}", { example }) : placeholder,
      "aria-invalid": Boolean(fault),
    };
    return field(t(label), input(values[name], set, props), fault || (help && hint(t(help))));
  }
}
