// The one modal dialog. The browser keeps the focus in it, and gives it back afterwards.

/**
 * @import { Child } from "./dom.js"
 * @typedef {object} Dialog
 * @property {string} title
 * @property {() => Child} view
 * @property {boolean} [busy] While it is, Esc does nothing.
 * @property {boolean} [filled] Whether Esc would lose what was typed, and so only says that.
 */
import { t } from "../language/index.js";
import { h } from "./dom.js";

/** @type {Dialog | null} */
let current = null;
let opened = 0;
let hasRefusedEscape = false;

/** @param {Dialog} dialog */
export function openDialog(dialog) {
  closeDialog();
  [current, hasRefusedEscape] = [dialog, false];
  opened++;
}

export function closeDialog() {
  current = null;
  document.querySelector("dialog")?.close();
}

/** @param {Dialog} [dialog] This one, or else any. */
export function dialogIsOpen(dialog) {
  return current !== null && current === (dialog ?? current);
}

export function dialogView() {
  const shown = current;
  if (!shown) return null;
  // The browser lets `cancel` be refused only once, so the key itself is stopped too.
  const hold = (/** @type {Event} */ event) => {
    if (!shown.busy && !shown.filled) return;
    event.preventDefault();
    hasRefusedEscape = !shown.busy;
  };
  return h(
    "dialog",
    {
      key: opened,
      "aria-labelledby": "dialog-title",
      onmount: ({ target }) => target instanceof HTMLDialogElement && target.showModal(),
      onkeydown: (event) => Reflect.get(event, "key") === "Escape" && hold(event),
      oncancel: hold,
      onclose: () => current === shown && closeDialog(),
    },
    h("h2", { id: "dialog-title" }, shown.title),
    hasRefusedEscape &&
      h("p.kept", { role: "status" }, t("What you typed is kept. Cancel discards it.")),
    shown.view(),
  );
}
