// A text area with the numbers of its lines.

/** @import { Position } from "../types.js" */
import { withValue } from "./controls.js";
import { h } from "./dom.js";

let numbered = { text: "", lines: 1, numbers: "1" };

/** @param {string} text @param {(text: string) => void} set @param {import("./dom.js").Props} props */
export function textEditor(text, set, props) {
  const plain = { spellcheck: "false", autocapitalize: "off", wrap: "off" };
  return h(
    "div.editor",
    {},
    h("pre", { "aria-hidden": true }, numbersOf(text)),
    h("textarea", { ...plain, ...props, value: text, oninput: withValue(set), onscroll }),
  );
}

/** @param {string} text */
function numbersOf(text) {
  const lines = text === numbered.text ? numbered.lines : text.split("\n").length;
  const count = () => Array.from({ length: lines }, (_, index) => index + 1).join("\n");
  numbered = { text, lines, numbers: lines === numbered.lines ? numbered.numbers : count() };
  return numbered.numbers;
}

/** @param {Event} event */
function onscroll({ target }) {
  if (target instanceof Element) target.previousElementSibling?.scrollTo(0, target.scrollTop);
}

/** @param {Position} position */
export function moveCaret({ line, column }) {
  const area = document.querySelector("textarea");
  if (!area) return;
  const lines = area.value.split("\n");
  const before = [
    ...lines.slice(0, line - 1),
    [...(lines[line - 1] ?? "")].slice(0, column - 1).join(""),
  ];
  const at = before.join("\n").length;
  // Taking the focus scrolls to a caret, but not to a selection.
  area.setSelectionRange(at, at);
  area.focus();
}
