// Facts, each with the words that it came from.

import { post } from "./api.js";
import { field, formDialog, toast } from "./dialogs.js";
import { button, day, el, iconButton, time, timezone } from "./dom.js";
import { forget } from "./forget.js";
import { changed, space, statedLink } from "./links.js";
import { number, t } from "./words.js";

const PAGE = 100;

/** How many facts a list begins with. It grows with "Show more", so that a redraw keeps the reader's place. */
let opening = PAGE;

const KINDS = {
  about: t`About the user`,
  safety: t`Safety`,
  instruction: t`Instruction`,
  event: t`Event`,
  plan: t`Plan`,
  decision: t`Decision`,
  note: t`Note`,
};

export function editFact(fact) {
  const input = el("input", { required: true, autocomplete: "off", placeholder: t`I live in Chengdu` });
  const kinds = Object.entries(fact ? KINDS : { "": t`Always remember`, ...KINDS });
  const kind = el("select", kinds.map(([value, label]) => el("option", { value }, label)));
  const until = el("input", { type: "date", max: "9998-12-30" });
  const before = { text: fact?.text ?? "", kind: fact?.kind ?? "", until: fact?.last_day ?? "" };
  [input.value, kind.value, until.value] = [before.text, before.kind, before.until];
  formDialog({
    title: fact ? t`Correct a fact` : t`Add a fact`,
    body: [
      field(t`Fact`, input, fact && t`The old wording stays as history. To erase it, forget it.`),
      field(t`Kind`, kind, t`Safety facts and instructions are in every prompt. Others are recalled when they matter.`),
      field(t`Last day`, until, t`Optional. After this day, the fact is history.`),
    ],
    action: t`Save`,
    async submit() {
      // What is left out stays exactly as it was, down to the hour at which it ends.
      const changes = {
        ...(kind.value !== before.kind && { kind: kind.value }),
        ...(until.value !== before.until && { until: until.value || "never" }),
      };
      if (input.value === before.text && !Object.keys(changes).length) return;
      await post("save_fact", { text: input.value, replaces: fact?.id, space: space.name, timezone, ...changes });
      toast(t`Fact saved.`);
      changed({ view: true });
    },
  });
}

/** A fact's words, with whose they are if they are not simply the user's. */
export const factText = ({ text, speaker, by_assistant }) =>
  el("p.text", by_assistant && el("span.tag", t`Assistant’s note`), speaker && el("span.tag", speaker), text);

/** A fact's kind, and the days on which it holds. */
export function factDetails({ kind, by_assistant, first_day, last_day, lapsed }) {
  const [first, last] = [first_day, last_day].map((each) => each && day(each));
  const days = first && last ? t`${first} to ${last}` : first ? t`From ${first}` : last && t`Until ${last}`;
  return [
    !by_assistant && el("span.kind", { "data-kind": kind }, KINDS[kind]),
    days && el("span", days),
    lapsed && el("span", t`Lapsed`),
  ];
}

function row(fact) {
  const quoted = fact.message_id != null && fact.quote && fact.quote.replace(/[.。]$/, "") !== fact.text;
  return el(
    "li",
    el(
      "div.content",
      factText(fact),
      el(
        "footer",
        factDetails(fact),
        statedLink(fact, fact.created_at),
        fact.superseded_at && !fact.lapsed && el("span", t`Ended ${time(fact.superseded_at)}`),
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
