// Preferences, each with the messages that set it.

import { api, view } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { el, fill, iconButton } from "./dom.js";
import { forget } from "./forget.js";
import { changed, statedLink } from "./links.js";
import { t } from "./words.js";

const HINTS = { lines: t`One item a line.`, json: t`As JSON.` };

/** A value as JSON. What was typed as JSON is sent as it is, since JavaScript would round its integers. */
function encoded(typed, form) {
  const text = typed.trim();
  if (!text) throw new Error(t`The value is empty: type one, or remove the preference.`);
  const lines = text.split("\n").map((line) => line.trim());
  if (form !== "json") return JSON.stringify(form === "lines" ? lines.filter(Boolean) : text);
  try {
    JSON.parse(text);
  } catch {
    const example = '{"size": 2}';
    throw new Error(t`That is not JSON: write it like ${example}.`);
  }
  return text;
}

/** Find the preference that a name stands for: "Nickname" is nickname, and "Time zone" is timezone. */
async function named(name) {
  const bare = (key) => key.replace(/[\s_-]/g, "").toLowerCase();
  const held = (await view("profile")).preferences.filter(({ text }) => text != null);
  return held.find(({ key }) => key === name) ?? held.find(({ key }) => bare(key) === bare(name));
}

export function editPreference(preference) {
  const { key = "", text = "", form = "text" } = preference ?? {};
  const name = el("input", { required: true, pattern: ".*\\S.*", autocomplete: "off", placeholder: "language" });
  const isLong = form !== "text" || text.includes("\n");
  const value = el(isLong ? "textarea" : "input", { required: true, autocomplete: "off", rows: isLong && 5 });
  [name.value, value.value] = [key, text];
  const warning = el("div");
  let replaced = preference;

  /** Ask before overwriting a preference that the user may not know of. */
  function askToReplace(existing) {
    replaced = existing;
    confirm.textContent = existing ? t`Replace` : t`Save`;
    fill(
      warning,
      existing && el("p.notice", { role: "alert" }, t`This is already set to ${el("q.text", existing.text)}. Replace it?`),
    );
  }

  name.addEventListener("input", () => askToReplace(undefined));
  const { confirm } = formDialog({
    title: preference ? t`Edit a preference` : t`Add a preference`,
    body: preference
      ? field(key, value, HINTS[form])
      : [
          field(t`Name`, name, t`Such as nickname, language, style, timezone or interests.`),
          field(t`Value`, value),
          warning,
        ],
    action: t`Save`,
    async submit() {
      const body = `{"value": ${encoded(value.value, form)}}`;
      const existing = !replaced && (await named(name.value.trim()));
      if (existing) {
        askToReplace(existing);
        return false;
      }
      await api("PUT", ["preferences", replaced?.key ?? name.value.trim()], { body });
      toast(t`Preference saved.`);
      changed({ view: true });
    },
  });
}

function remove({ key, history }) {
  formDialog({
    title: t`Remove this preference?`,
    body: el(
      "p",
      t`The model will no longer be shown ${el("code.text", key)}.`,
      " ",
      history.length > 0 && t`The messages that set it stay until you forget them, which you can do from its history.`,
    ),
    action: t`Remove`,
    danger: true,
    async submit() {
      await api("DELETE", ["preferences", key]);
      toast(t`Preference removed.`);
      changed({ view: true });
    },
  });
}

function change(source) {
  const { value, thread_id, message_id } = source;
  return el(
    "li",
    el("span.text", value == null ? el("em", t`withdrawn`) : `${value}`),
    source.current && el("span.tag", t`in force`),
    statedLink(source, source.when),
    iconButton("forget", t`Forget this message`, () => forget(t`Forget this message?`, { thread_id, message_id })),
  );
}

function row(preference) {
  const { key, text, form, history } = preference;
  const source = history.find((each) => each.current);
  const shown = form === "lines" ? text.split("\n").map((item) => el("span.tag.text", item)) : text;
  return el(
    "li",
    el("code.key.text", key),
    el(
      "div.content",
      text == null ? el("p.hint", t`Not set now`) : el(form === "json" ? "p.text.json" : "p.text", shown),
      text != null && el("footer", source ? statedLink(source, source.when) : t`Set directly`),
      history.length > 0 &&
        el("details", el("summary", t`History (${history.length})`), el("ul.history", history.map(change))),
    ),
    text != null && [
      iconButton("edit", t`Edit this preference`, () => editPreference(preference)),
      iconButton("close", t`Remove this preference`, () => remove(preference)),
    ],
  );
}

export const preferenceList = (preferences) => el("ul.rows.preferences", preferences.map(row));
