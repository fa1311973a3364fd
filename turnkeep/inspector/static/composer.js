// The message box, and the unsent drafts. The server keeps a copy in its memory; the browser stores none.

import { post, view } from "./api.js";
import { el, icon, iconButton, isComposing } from "./dom.js";
import { newThread } from "./links.js";
import { t } from "./words.js";

const drafts = new Map();
const unsaved = new Set();
let saving = Promise.resolve();

export const isBlank = (text) => /^[\s\p{Cc}\p{Default_Ignorable_Code_Point}]*$/u.test(text);

/** Saves run one at a time, so that an old text never overtakes a newer one. */
export function saveDraft(id, text = drafts.get(id) ?? "") {
  drafts.set(id, text);
  if (unsaved.has(id)) return;
  unsaved.add(id);
  saving = saving.then(() => {
    unsaved.delete(id);
    const draft = { thread_id: id, text: drafts.get(id), private: id === newThread.id && newThread.private };
    return post("save_draft", draft).catch(() => {}); // the box still has it
  });
}

export const draftsSaved = () => saving;

/** Take the server's drafts in place of the page's: at the start, and once something has been forgotten. */
export async function loadDrafts() {
  const kept = await view("drafts").catch(() => []);
  drafts.clear();
  for (const draft of kept) {
    drafts.set(draft.thread_id, draft.text);
    if (draft.is_new) Object.assign(newThread, { id: draft.thread_id, private: draft.private });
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
  // Stop takes the place of Send, so the second click of a double one lands on it.
  const halt = iconButton("stop", t`Stop`, ({ detail }) => (detail > 1 || stop(), input.focus()));
  const element = el("form.composer", { autocomplete: "off" }, input, halt, submit);

  function resize() {
    submit.disabled = isBlank(input.value);
    input.style.height = "auto";
    if (input.value) input.style.height = `${input.scrollHeight}px`;
  }

  function set(text) {
    saveDraft(threadId, (input.value = text));
    resize();
  }

  function setAnswering(answering) {
    halt.hidden = !answering;
    submit.hidden = answering;
  }

  input.addEventListener("input", () => {
    saveDraft(threadId, input.value);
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
    if (!isBlank(input.value) && send(input.value)) set("");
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
