// Preferences, each with the messages that set it.

import { call } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { el, fill, iconButton } from "./dom.js";
import { forget } from "./forget.js";
import { changed, statedLink } from "./links.js";
import { t } from "./words.js";

const HINTS = { lines: t`One item a line.`, json: t`As JSON.` };

export function editPreference(preference) {
  const { key = "", text = "", form = "text" } = preference ?? {};
  const name = el("input", { required: true, autocomplete: "off", placeholder: "language" });
  const isLong = form !== "text" || text.includes("\n");
  const value = el(isLong ? "textarea" : "input", { required: true, autocomplete: "off", rows: isLong && 5 });
  [name.value, value.value] = [key, text];
  const warning = el("div");
  let replace = Boolean(preference);

  /** Ask before overwriting a preference that the user may not know of. */
  function askToReplace(existing) {
    replace = existing !== undefined;
    confirm.textContent = replace ? t`Replace` : t`Save`;
    fill(
      warning,
      replace && el("p.notice", { role: "alert" }, t`This is already set to ${el("q.text", existing)}. Replace it?`),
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
      const { existing } = await call("save_preference", {
        key: key || name.value.trim(),
        text: value.value,
        form,
        replace,
      });
      if (existing !== undefined) {
        askToReplace(existing);
        return false;
      }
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
      await call("remove_preference", { key });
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
