// Buttons and form fields.

/** @import { Child, Handler, Props } from "./dom.js" */
import { h } from "./dom.js";

/** @param {Child} label @param {Handler} onclick @param {Props} [props] */
export function button(label, onclick, props = {}) {
  return h("button", { type: "button", onclick, ...props }, label);
}

/** @param {Child} label @param {Props} [props] */
export function submit(label, props = {}) {
  return h("button.primary", { type: "submit", ...props }, label);
}

/** @param {() => unknown} send @param {(Child | Child[])[]} children */
export function form(send, ...children) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    return send();
  };
  return h("form", { onsubmit }, ...children);
}

/** A handler that passes on what its field holds. @param {(value: string) => unknown} set */
export function withValue(set) {
  return (/** @type {Event} */ { target }) => set(String(Reflect.get(target ?? {}, "value")));
}

/** @param {string} value @param {(value: string) => unknown} set @param {Props} [props] */
export function input(value, set, props = {}) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h("input", { ...plain, ...props, value, oninput: withValue(set) });
}

/**
 * @param {string} value
 * @param {[value: string, label: string][]} options
 * @param {(value: string) => unknown} set
 * @param {Props} [props]
 */
export function select(value, options, set, props = {}) {
  const items = options.map(([value, label]) => h("option", { value }, label));
  return h("select", { ...props, value, onchange: withValue(set) }, items);
}

/**
 * A check box, or with `type: "radio"` one of several choices.
 * @param {Child} label @param {boolean} checked @param {() => unknown} onchange @param {Props} props
 */
export function tick(label, checked, onchange, props) {
  const box = h("input", { type: "checkbox", ...props, checked, onchange });
  return h("label.tick", {}, box, h("span", {}, label));
}

/** @param {string} label @param {Child} control @param {Child} [below] A hint or an error. */
export function field(label, control, below) {
  return h("label.field", {}, h("span.label", {}, label), control, below);
}

/** @param {Child} text */
export function hint(text) {
  return h("span.hint", {}, text);
}

/** @param {(Child | Child[])[]} children */
export function row(...children) {
  return h("div.row", {}, ...children);
}
