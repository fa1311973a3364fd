// The message box, and the unsent drafts. They are kept in memory only, so that forgetting can reach them all.

import { call } from "./api.js";
import { el, icon, iconButton, isComposing } from "./dom.js";
import { t } from "./words.js";

const drafts = new Map();

/** Take what was just forgotten out of the drafts. */
export async function forgetInDrafts({ text, thread_id, message_id, everything, space }) {
  if (everything || space) drafts.clear();
  else if (thread_id && !message_id) drafts.delete(thread_id);
  else if (text) {
    const ids = [...drafts.keys()];
    const left = await call("redact", { text, drafts: [...drafts.values()] }).catch(() => []);
    ids.forEach((id, at) => drafts.set(id, left[at] ?? ""));
  }
}

/** Build the box. `send` takes the text, and returns false if it cannot be sent now. */
export function composer(threadId, { send, stop, typed }) {
  const input = el("textarea", {
    rows: 1,
    placeholder: t`Send a message`,
    "aria-label": t`Message`,
    "data-first": true,
  });
  const submit = el("button.primary.icon", { title: t`Send (Enter)`, "aria-label": t`Send` }, icon("send"));
  const halt = iconButton("stop", t`Stop`, () => (stop(), input.focus()));
  const element = el("form.composer", { autocomplete: "off" }, input, halt, submit);

  function resize() {
    submit.disabled = !input.value.trim();
    input.style.height = "auto";
    if (input.value) input.style.height = `${input.scrollHeight}px`;
  }

  function set(text) {
    drafts.set(threadId, (input.value = text));
    resize();
  }

  function setAnswering(answering) {
    halt.hidden = !answering;
    submit.hidden = answering;
  }

  input.addEventListener("input", () => {
    drafts.set(threadId, input.value);
    resize();
    typed();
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
  halt.classList.add("primary", "stop");
  setAnswering(false);
  input.value = drafts.get(threadId) ?? "";
  requestAnimationFrame(resize);
  return {
    element,
    setAnswering,
    restore: (text) => set(drafts.get(threadId) || text),
    withdraw: (text) => input.value === text && set(""),
  };
}
