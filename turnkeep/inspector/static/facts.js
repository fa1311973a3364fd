// Facts, each with the words that it came from.

import { call } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { button, el, iconButton, number, time } from "./dom.js";
import { forget } from "./forget.js";
import { changed, statedLink } from "./links.js";

const PAGE = 100;

export function editFact(fact) {
  const input = el("input", { required: true, autocomplete: "off", placeholder: "I live in Chengdu" });
  input.value = fact?.text ?? "";
  formDialog({
    title: fact ? "Correct a fact" : "Add a fact",
    body: field("Fact", input, fact && "The old wording stays as history. To erase it, forget it."),
    action: "Save",
    async submit() {
      if (input.value === fact?.text) return;
      await call("save_fact", { text: input.value, replaces: fact?.id });
      toast("Fact saved.");
      changed({ view: true });
    },
  });
}

function row(fact) {
  const quoted = fact.message_id != null && fact.quote && fact.quote !== fact.text;
  return el(
    "li",
    el(
      "div.content",
      el("p.text", fact.text),
      el(
        "footer",
        statedLink(fact, fact.created_at),
        fact.superseded_at && el("span", "Replaced ", time(fact.superseded_at)),
        Boolean(quoted) && el("q.text", fact.quote),
      ),
    ),
    !fact.superseded_at && iconButton("edit", "Correct this fact", () => editFact(fact)),
    iconButton("forget", "Forget this fact", () => forget("Forget this fact?", { fact_id: fact.id })),
  );
}

export function factList(facts) {
  const list = el("ul.rows");
  function extend() {
    const rows = facts.slice(list.children.length, list.children.length + PAGE).map(row);
    list.append(...rows);
    more.textContent = `Show more (${number(facts.length - list.children.length)} left)`;
    more.hidden = list.children.length === facts.length;
    return rows[0];
  }
  const more = button("", () => extend().querySelector("a, button").focus(), "link");
  extend();
  return [list, more];
}
