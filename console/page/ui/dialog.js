// The one modal dialog. The browser keeps the focus in it, and gives it back afterwards.

/**
 * @import { Child } from "./dom.js"
 * @typedef {{title: string, view: () => Child, busy?: boolean}} Dialog
 */
import { h } from "./dom.js";

/** @type {Dialog | null} */
let current = null;
let opened = 0;

/** @param {Dialog} dialog */
export function openDialog(dialog) {
  current = dialog;
  opened++;
}

export function closeDialog() {
  current = null;
  document.querySelector("dialog")?.close();
}

export function dialogIsOpen() {
  return current !== null;
}

export function dialogView() {
  const shown = current;
  if (!shown) return null;
  return h(
    "dialog",
    {
      key: opened,
      "aria-labelledby": "dialog-title",
      onmount: ({ target }) => target instanceof HTMLDialogElement && target.showModal(),
      oncancel: (event) => shown.busy && event.preventDefault(),
      onclose: () => current === shown && closeDialog(),
    },
    h("h2", { id: "dialog-title" }, shown.title),
    shown.view(),
  );
}
