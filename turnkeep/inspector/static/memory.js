// The page that answers "what does it know about me?".

import { call } from "./api.js";
import { button, el, icon, load, number } from "./dom.js";
import { editFact, factList } from "./facts.js";
import { askWhatToForget, forget } from "./forget.js";
import { editPreference, preferenceList } from "./preferences.js";

export function memoryView(_, header) {
  const column = el("div.column");
  const reload = () => load(column, async () => sections(await call("profile")));
  reload();
  const page = el("div.page", header(el("div.title", el("h1", "Memory"))), el("div.scroller", column));
  return Object.assign(page, { reload });
}

function section(title, size, hint, action, content) {
  const heading = el("h2", title, size > 0 && el("span", number(size)));
  return el(
    "section",
    { "aria-label": title },
    el("div.heading", el("div", heading, el("p.hint", hint)), action),
    content,
  );
}

function sections({ preferences, facts }) {
  const current = facts.filter((fact) => !fact.superseded_at);
  const earlier = facts.filter((fact) => fact.superseded_at);
  const none = (example) => el("p.none", "None yet. In a chat, try ", el("q", example), ".");
  return [
    section(
      "Preferences",
      preferences.filter(({ text }) => text != null).length,
      "Sent with every turn, in every thread.",
      button([icon("plus"), "Add preference"], () => editPreference()),
      preferences.length ? preferenceList(preferences) : none("Please keep your answers short"),
    ),
    section(
      "Facts",
      current.length,
      "Learned from the user’s own words. Newest first.",
      button([icon("plus"), "Add fact"], () => editFact()),
      current.length ? factList(current) : none("I am allergic to peanuts"),
    ),
    earlier.length > 0 &&
      section("Earlier facts", earlier.length, "Replaced by something newer.", null, factList(earlier)),
    section(
      "Forget",
      0,
      "Erases from every message, summary, index and checkpoint. You see a preview first.",
      null,
      el(
        "div.buttons",
        button("Forget a word or phrase…", askWhatToForget),
        button(
          "Forget everything…",
          () => forget("Forget everything about this user?", { everything: true }),
          "plain.grave",
        ),
      ),
    ),
  ];
}
