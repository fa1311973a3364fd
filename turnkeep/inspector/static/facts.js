// Facts, each with the words that it came from.

import { call } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { button, el, iconButton, time } from "./dom.js";
import { forget } from "./forget.js";
import { changed, space, statedLink } from "./links.js";
import { number, t } from "./words.js";

const PAGE = 100;

/** How many facts a list begins with. It grows with "Show more", so that a redraw keeps the reader's place. */
let opening = PAGE;

export function editFact(fact) {
  const input = el("input", { required: true, autocomplete: "off", placeholder: t`I live in Chengdu` });
  input.value = fact?.text ?? "";
  formDialog({
    title: fact ? t`Correct a fact` : t`Add a fact`,
    body: field(t`Fact`, input, fact && t`The old wording stays as history. To erase it, forget it.`),
    action: t`Save`,
    async submit() {
      if (input.value === fact?.text) return;
      await call("save_fact", { text: input.value, replaces: fact?.id, space: space.name });
      toast(t`Fact saved.`);
      changed({ view: true });
    },
  });
}

/** A fact's words, with whose they are if they are not simply the user's. */
export const factText = ({ text, speaker, by_assistant }) =>
  el("p.text", by_assistant && el("span.tag", t`Assistant’s note`), speaker && el("span.tag", speaker), text);

function row(fact) {
  const quoted = fact.message_id != null && fact.quote && fact.quote.replace(/[.。]$/, "") !== fact.text;
  return el(
    "li",
    el(
      "div.content",
      factText(fact),
      el(
        "footer",
        statedLink(fact, fact.created_at),
        fact.superseded_at && el("span", t`Replaced ${time(fact.superseded_at)}`),
        Boolean(quoted) && el("q.text", fact.quote),
      ),
    ),
    !fact.superseded_at && iconButton("edit", t`Correct this fact`, () => editFact(fact)),
    iconButton("forget", t`Forget this fact`, () => forget(t`Forget this fact?`, { fact_id: fact.id })),
  );
}

export function factList(facts) {
  const list = el("ul.rows");
  function extend(size) {
    const rows = facts.slice(list.children.length, list.children.length + size).map(row);
    list.append(...rows);
    opening = Math.max(opening, list.children.length);
    more.textContent = t`Show more (${number(facts.length - list.children.length)} left)`;
    more.hidden = list.children.length === facts.length;
    return rows[0];
  }
  const more = button("", () => extend(PAGE).querySelector("a, button").focus(), "link");
  extend(opening);
  return [list, more];
}
