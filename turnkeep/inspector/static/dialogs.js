// Modal dialogs. The browser's own element traps the focus, gives it back, and closes on Escape.

import { button, el, failure, fill, isComposing } from "./dom.js";
import { t } from "./words.js";

function show(dialog, onClose) {
  dialog.addEventListener("close", () => {
    onClose?.();
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
}

/** A form in a dialog, which stays open if `submit` fails or returns false. */
export function formDialog({ title, body, action, danger = false, submit }) {
  const problem = el("div.problem");
  const confirm = action && el(danger ? "button.danger" : "button.primary", action);
  const cancel = button(action ? t`Cancel` : t`Close`, () => dialog.close());
  cancel.autofocus = danger || !action;
  let busy = false;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    confirm.ariaBusy = busy = true;
    try {
      fill(problem);
      if ((await submit()) !== false) dialog.close();
    } catch (error) {
      fill(problem, failure(error));
    }
    confirm.ariaBusy = busy = false;
  }

  const onkeydown = (event) => event.key === "Enter" && isComposing(event) && event.preventDefault();
  const parts = [el("h2", title), el("div.body", body), problem, el("footer", cancel, confirm)];
  const dialog = show(el("dialog.modal", { "aria-label": title }, el("form", { onsubmit, onkeydown }, parts)));
  return { dialog, confirm };
}

/** Show a column that a narrow screen has no room for, and put it back afterwards. */
export function drawer(column, side) {
  if (column.closest("dialog")) return;
  const home = document.createComment("");
  column.replaceWith(home);
  const onclick = ({ target }) => (target === dialog || target.closest("a")) && dialog.close();
  const dialog = el(`dialog.drawer.${side}`, { "aria-label": column.getAttribute("aria-label"), onclick }, column);
  show(dialog, () => home.replaceWith(column));
}

export const field = (label, control, hint) => el("label.field", el("span", label), control, hint && el("small", hint));

export function toast(text) {
  const note = el("p", text);
  fill(document.querySelector(".toast"), note);
  setTimeout(() => note.remove(), 4000);
}
