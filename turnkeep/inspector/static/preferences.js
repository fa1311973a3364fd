// Preferences, each with the messages that set it.

import { call } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { el, iconButton } from "./dom.js";
import { forget } from "./forget.js";
import { changed, statedLink } from "./links.js";

const HINTS = { lines: "One item a line.", json: "As JSON." };

export function editPreference(preference) {
  const { key = "", text = "", form = "text" } = preference ?? {};
  const name = el("input", { required: true, autocomplete: "off", placeholder: "language" });
  const isLong = form !== "text" || text.includes("\n");
  const value = el(isLong ? "textarea" : "input", { required: true, autocomplete: "off", rows: isLong && 5 });
  [name.value, value.value] = [key, text];
  formDialog({
    title: preference ? "Edit a preference" : "Add a preference",
    body: preference
      ? field(key, value, HINTS[form])
      : [field("Name", name, "Such as nickname, language, style, timezone or interests."), field("Value", value)],
    action: "Save",
    async submit() {
      await call("save_preference", { key: key || name.value.trim(), text: value.value, form });
      toast("Preference saved.");
      changed({ view: true });
    },
  });
}

function remove({ key, history }) {
  formDialog({
    title: "Remove this preference?",
    body: el(
      "p",
      "The model will no longer be shown ",
      el("code.text", key),
      ".",
      history.length > 0 && " The messages that set it stay until you forget them, which you can do from its history.",
    ),
    action: "Remove",
    danger: true,
    async submit() {
      await call("remove_preference", { key });
      toast("Preference removed.");
      changed({ view: true });
    },
  });
}

function change(source) {
  const { value, thread_id, message_id } = source;
  return el(
    "li",
    el("span.text", value == null ? el("em", "withdrawn") : `${value}`),
    source.current && el("span.tag", "in force"),
    statedLink(source, source.when),
    iconButton("forget", "Forget this message", () => forget("Forget this message?", { thread_id, message_id })),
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
      text == null ? el("p.hint", "Not set now") : el(form === "json" ? "p.text.json" : "p.text", shown),
      text != null && el("footer", source ? statedLink(source, source.when) : "Set directly"),
      history.length > 0 &&
        el("details", el("summary", `History (${history.length})`), el("ul.history", history.map(change))),
    ),
    text != null && [
      iconButton("edit", "Edit this preference", () => editPreference(preference)),
      iconButton("close", "Remove this preference", () => remove(preference)),
    ],
  );
}

export const preferenceList = (preferences) => el("ul.rows.preferences", preferences.map(row));
