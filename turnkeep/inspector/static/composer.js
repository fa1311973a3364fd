// The message box.

import { el, icon, isComposing } from "./dom.js";

const drafts = new Map();

/** `send` takes the text, and returns false if it cannot be sent now. */
export function composer(threadId, send) {
  const input = el("textarea", { rows: 1, placeholder: "Send a message", "aria-label": "Message", "data-first": true });
  const submit = el("button.primary.icon", { title: "Send (Enter)", "aria-label": "Send" }, icon("send"));
  const element = el("form.composer", { autocomplete: "off" }, input, submit);

  function resize() {
    submit.disabled = !input.value.trim();
    input.style.height = "auto";
    if (input.value) input.style.height = `${input.scrollHeight}px`;
  }

  function set(text) {
    drafts.set(threadId, (input.value = text));
    resize();
  }

  input.addEventListener("input", () => {
    drafts.set(threadId, input.value);
    resize();
  });
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    event.preventDefault();
    element.requestSubmit();
  });
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    if (input.value.trim() && send(input.value)) set("");
    input.focus();
  });
  input.value = drafts.get(threadId) ?? "";
  requestAnimationFrame(resize);
  return {
    element,
    restore: (text) => set(drafts.get(threadId) || text),
    withdraw: (text) => input.value === text && set(""),
  };
}
