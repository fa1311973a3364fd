// The panel that answers "why did it say that?".

import { call } from "./api.js";
import { closeDialogs, drawer } from "./dialogs.js";
import { counted, el, empty, iconButton, load, number } from "./dom.js";
import { hitList } from "./hits.js";
import { sourceLink, statedLink, threadHref } from "./links.js";

export class TurnPanel {
  #body = el("div.scroller");

  element = el(
    "aside.panel",
    { "aria-label": "Why this reply" },
    el("header.bar", el("div.title", el("h2", "Why this reply")), iconButton("close", "Close", closeDialogs)),
    this.#body,
  );

  constructor(threadId) {
    this.threadId = threadId;
  }

  show(messageId, { reveal }) {
    if (reveal && !this.element.offsetParent) drawer(this.element, "right");
    this.#body.scrollTop = 0;
    load(this.#body, async () => {
      const turn = messageId && (await call("turn", { thread_id: this.threadId, message_id: messageId }));
      if (turn) return explanation(this.threadId, messageId, turn);
      return empty(
        "No reply chosen",
        el("p", "Each reply made with turnkeep records what the model was sent. It shows here."),
      );
    });
  }
}

const section = (title, aside, ...content) => el("section", el("h3", title, el("span", aside)), content);

function explanation(threadId, replyId, { budget, parts, question, window, hits, facts, only_quotes }) {
  const hrefOf = (id, where) => threadHref(id, { ...where, turn: id === threadId ? replyId : null });
  const used = Object.values(parts).reduce((sum, size) => sum + size, 0);
  const notes = {
    window: window && sourceLink(hrefOf(threadId, { message: window.first }), counted(window.size, "message")),
    summary: parts.summary > 0 && sourceLink(hrefOf(threadId, { summary: 1 }), "as it is now"),
  };
  const fact = (each) =>
    el(
      "li",
      el("p.text", each.text),
      el("footer", statedLink(each, each.created_at), each.superseded_at && "since replaced"),
    );
  const none =
    parts.recalled && !facts.length ? "What was recalled has since been forgotten." : "No passage was recalled.";
  return [
    Boolean(question) && el("blockquote.text", question),
    only_quotes && el("p.notice", "No model is set, so this reply quotes memory. A model would have been sent this."),
    section(
      "Prompt",
      [el("strong", number(used)), ` of ${number(budget)} tokens`],
      bar(parts, budget),
      legend(parts, notes),
    ),
    section(
      "Recalled passages",
      hits.length ? "best first" : "",
      hits.length ? hitList(hits, hrefOf) : el("p.hint", none),
    ),
    facts.length > 0 && section("Facts shown", "", el("ul.cards", facts.map(fact))),
  ];
}

const ORDER = ["system", "tools", "preferences", "summary", "window", "recalled", "question"];

function bar(parts, budget) {
  const present = ORDER.filter((name) => parts[name]);
  const label = present.map((name) => `${name} ${parts[name]}`).join(", ");
  const segment = (name) => {
    const element = el("i", { "data-part": name, title: `${name}: ${counted(parts[name], "token")}` });
    element.style.width = `${(100 * parts[name]) / budget}%`;
    return element;
  };
  return el("div.budget", { role: "img", "aria-label": `Tokens: ${label}` }, present.map(segment));
}

function legend(parts, notes) {
  const row = (name) =>
    el(
      parts[name] ? "tr" : "tr.unused",
      el("th", { scope: "row" }, el("i", { "data-part": name }), name),
      el("td", notes[name]),
      el("td", number(parts[name] ?? 0)),
    );
  return el("table.legend", el("tbody", ORDER.filter((name) => name !== "tools" || parts.tools).map(row)));
}
