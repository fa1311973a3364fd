// Forgetting always shows first what would go.

import { call } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { el, load, number } from "./dom.js";
import { changed } from "./links.js";

export function forget(title, target, after = () => changed({ view: true })) {
  const preview = el("div.preview");
  const { confirm } = formDialog({
    title,
    body: preview,
    action: "Forget",
    danger: true,
    async submit() {
      const erased = await call("forget", { ...target, dry_run: false });
      toast(`Forgot ${erased.description}.`);
      after();
    },
  });
  confirm.disabled = true;
  load(preview, async () => {
    const erasure = await call("forget", { ...target, dry_run: true });
    confirm.disabled = !Object.values(erasure.counts).some(Boolean);
    return confirm.disabled ? el("p", "Nothing stored matches, so there is nothing to forget.") : report(erasure);
  });
}

export function askWhatToForget() {
  const input = el("input", { required: true, autocomplete: "off" });
  const { dialog } = formDialog({
    title: "Forget a word or phrase",
    body: field("Text", input, "It is cut from every message, summary, fact and preference."),
    action: "Preview",
    submit: () => dialog.addEventListener("close", () => forgetText(input.value)),
  });
}

export const forgetText = (text) => forget("Forget this text?", { text });

function report({ description, counts, messages, facts, preferences }) {
  const list = (name, items, total, draw) =>
    total > 0 && [
      el("h3", name),
      el("ul", items.map(draw)),
      total > items.length && el("p.hint", `and ${number(total - items.length)} more`),
    ];
  const change = ({ before, after }) =>
    el("li", el("del.text", before || "(no text)"), after != null && el("ins.text", after));
  return [
    el("p", "This erases or changes ", el("strong", description), ". It cannot be undone."),
    list("Facts", facts, counts.facts, (text) => el("li", el("del.text", text))),
    list("Preferences", preferences, counts.preferences, (key) => el("li", el("code", key))),
    list("Messages", messages, counts.messages, change),
  ];
}
