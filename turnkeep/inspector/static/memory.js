// The page that answers "what does it know about me?".

import { view } from "./api.js";
import { button, el, icon, load, rememberScroll, timezone } from "./dom.js";
import { editFact, factList } from "./facts.js";
import { askWhatToForget, forget } from "./forget.js";
import { space } from "./links.js";
import { editPreference, preferenceList } from "./preferences.js";
import { number, t } from "./words.js";

export function memoryView(_, header) {
  const column = el("div.column");
  const label = el("small.text");

  function reload() {
    label.textContent = space.name;
    return load(column, async () => sections(await view("profile", { space: space.name, timezone })));
  }

  const scroller = el("div.scroller", column);
  reload().then(rememberScroll(scroller, () => "memory"));
  const page = el("div.page", header(el("div.title", el("h1", t`Memory`), label)), scroller);
  return Object.assign(page, { reload });
}

function section(title, size, hint, action, content) {
  const heading = el("h2", title, size > 0 && el("span", number(size)));
  return el(
    "section",
    { "aria-label": title, "data-section": title },
    el("div.heading", el("div", heading, el("p.hint", hint)), action),
    content,
  );
}

function sections({ text, preferences, facts }) {
  const current = facts.filter((fact) => !fact.superseded_at && !fact.by_assistant);
  const notes = facts.filter((fact) => !fact.superseded_at && fact.by_assistant);
  const earlier = facts.filter((fact) => fact.superseded_at);
  const none = (example) => el("p.none", t`None yet. In a chat, try ${el("q", example)}.`);
  return [
    Boolean(text) &&
      section(
        t`Profile`,
        0,
        t`What the model is told at the start of a new thread, word for word.`,
        null,
        el("pre.profile.text", text),
      ),
    section(
      t`Preferences`,
      preferences.filter((each) => each.text != null).length,
      t`Sent with every turn in every space, except in private threads.`,
      button([icon("plus"), t`Add preference`], () => editPreference()),
      preferences.length ? preferenceList(preferences) : none(t`Please keep your answers short`),
    ),
    section(
      t`Facts`,
      current.length,
      t`Learned from the user’s own words. Newest first.`,
      button([icon("plus"), t`Add fact`], () => editFact()),
      current.length ? factList(current) : none(t`I am allergic to peanuts`),
    ),
    notes.length > 0 &&
      section(
        t`The assistant’s notes`,
        notes.length,
        t`Saved by the model. They never replace the user’s own words.`,
        null,
        factList(notes),
      ),
    earlier.length > 0 &&
      section(
        t`Earlier facts`,
        earlier.length,
        t`Lapsed, replaced by something newer, or taken back.`,
        null,
        factList(earlier),
      ),
    section(
      t`Forget`,
      0,
      t`Erases from every message, summary, index and checkpoint. You see a preview first.`,
      null,
      el(
        "div.buttons",
        button(t`Forget a word or phrase…`, askWhatToForget),
        Boolean(space.name) &&
          button(t`Forget this space…`, () => forget(t`Forget the space ${space.name}?`, { space: space.name })),
        button(
          t`Forget everything…`,
          () => forget(t`Forget everything about this user?`, { everything: true }),
          "plain.grave",
        ),
      ),
    ),
  ];
}
