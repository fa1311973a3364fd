// Forgetting always shows first what would go.

import { post } from "./api.js";
import { draftsSaved, loadDrafts } from "./composer.js";
import { field, formDialog, toast } from "./dialogs.js";
import { el, load } from "./dom.js";
import { changed } from "./links.js";
import { countedAll, number, t } from "./words.js";

/** Preview an erasure, and run it once confirmed. `after` runs before the page is drawn again. */
export function forget(title, target, after) {
  const preview = el("div.preview");
  const related = el("input", { type: "checkbox", onchange: () => draw().then(() => related.focus()) });
  const { confirm } = formDialog({
    title,
    body: preview,
    action: t`Forget`,
    danger: true,
    async submit() {
      await draftsSaved();
      const erased = await post("forget", { ...target, related: related.checked, dry_run: false });
      await loadDrafts();
      dispatchEvent(new Event("forgot"));
      toast(t`Forgot ${countedAll(erased.counts)}.`);
      after?.();
      changed({ view: true });
    },
  });
  const fate = () => {
    if (related.checked) return t`They will be deleted whole.`;
    return target.fact_id || target.message_id ? t`They are kept, but hidden from models.` : t`They are kept as they are.`;
  };
  const draw = () =>
    load(preview, async () => {
      confirm.disabled = related.disabled = true;
      const erasure = await post("forget", { ...target, related: related.checked, dry_run: true });
      const erased = countedAll(erasure.counts);
      confirm.disabled = !erased;
      related.disabled = false;
      const outcome = erased
        ? t`This erases or changes ${el("strong", erased)}. It cannot be undone.`
        : t`Nothing stored matches, so there is nothing to forget.`;
      const choice = [
        el("p.hint", t`These replies, tool results and notes may repeat it. ${fate()}`),
        el("label.choice", related, t`Delete the related messages too`),
      ];
      return [el("p", outcome), report(erasure, choice)];
    });
  draw();
}

export function askWhatToForget() {
  const input = el("input", { required: true, autocomplete: "off" });
  const { dialog } = formDialog({
    title: t`Forget a word or phrase`,
    body: field(t`Text`, input, t`It is cut from every message, summary, fact and preference.`),
    action: t`Preview`,
    submit: () => dialog.addEventListener("close", () => forgetText(input.value)),
  });
}

export const forgetText = (text) => forget(t`Forget this text?`, { text });

function report(erasure, choice) {
  const list = (title, kind, draw, lead) => {
    const unlisted = erasure.counts[kind] - erasure[kind].length;
    return (
      erasure[kind].length > 0 && [
        el("h3", title),
        lead,
        el(
          "ul",
          erasure[kind].map((item) => el("li", draw(item))),
        ),
        unlisted > 0 && el("p.hint", t`and ${number(unlisted)} more`),
      ]
    );
  };
  const where = ({ thread, space }) =>
    el("small.text", space && `${t`Space: ${space}`} · `, t`Thread: ${thread}`);
  const change = ({ before, after, ...place }) => [
    where(place),
    el("del.text", before || t`(no text)`),
    after != null && el("ins.text", after),
  ];
  const inThread = ({ text, ...place }) => [where(place), el("span.text", text || t`(no text)`)];
  return [
    list(t`Threads`, "threads", where),
    list(t`Related messages`, "related", inThread, choice),
    list(t`Facts`, "facts", (text) => el("del.text", text)),
    list(t`Earlier facts that become current again`, "restored", (text) => el("ins.text", text)),
    list(t`Preferences`, "preferences", (key) => el("code", key)),
    list(t`Similar words that stay`, "near_matches", (word) => el("span.text", word)),
    list(t`Messages`, "messages", change),
  ];
}
