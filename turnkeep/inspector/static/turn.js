// The panel that answers "why did it say that?".

import { view } from "./api.js";
import { closeDialogs, drawer } from "./dialogs.js";
import { el, empty, iconButton, load, rememberScroll, time, timezone } from "./dom.js";
import { factDetails, factText } from "./facts.js";
import { hitList } from "./hits.js";
import { sourceLink, statedLink, threadHref, viewHref } from "./links.js";
import { counted, number, t } from "./words.js";

/** The parts of a prompt, in the order that they are sent, each with what it is. */
const PARTS = {
  system: [t`Instructions`, t`the system prompt`],
  tools: [t`Tools`, t`what it may call`],
  preferences: [t`Preferences`, t`the user’s wishes`],
  profile: [t`Profile`, t`and standing facts`],
  summary: [t`Summary`, t`of older messages`],
  window: [t`Recent messages`, t`word for word`],
  recalled: [t`Recalled`, t`facts and passages`],
  question: [t`Question`, t`what was asked`],
};

export class TurnPanel {
  #body = el("div.scroller");
  #shown = [];
  #restoreScroll = rememberScroll(this.#body, () => JSON.stringify(this.#shown));

  element = el(
    "aside.panel",
    { "aria-label": t`Why this reply` },
    el("header.bar", el("div.title", el("h2", t`Why this reply`)), iconButton("close", t`Close`, closeDialogs)),
    this.#body,
  );

  shows(threadId, replyId) {
    return this.#shown[0] === threadId && this.#shown[1] === replyId;
  }

  async show(threadId, replyId) {
    if (this.shows(threadId, replyId)) return;
    this.#shown = [threadId, replyId];
    await load(this.#body, async () => {
      const turn = await view("turn", { thread_id: threadId, message_id: replyId, timezone });
      if (turn) return explanation(threadId, replyId, turn);
      return empty(t`Nothing to explain`, el("p", t`That reply is no longer stored.`));
    });
    this.#restoreScroll();
  }

  showNothing({ imported }) {
    const reason = imported
      ? t`These replies were imported or added, so turnkeep never saw what the model was sent. Send a message to get a reply that it can explain.`
      : t`Once there is a reply, this shows what the model was sent for it.`;
    this.#shown = [];
    load(this.#body, async () => empty(t`Nothing to explain`, el("p", reason)));
  }

  /** Open the panel as a drawer, where the screen is too narrow to show it always. */
  reveal() {
    if (this.element.offsetParent) return;
    drawer(this.element, "right");
    this.#restoreScroll();
  }
}

const section = (title, aside, ...content) => el("section", el("h3", title, el("span", aside)), content);

const notice = (text) => el("p.notice", text);

function explanation(threadId, replyId, turn) {
  const { budget, parts, question, window, hits, facts } = turn;
  const hrefOf = (id, where) => threadHref(id, { ...where, turn: replyId, of: id === threadId ? null : threadId });
  const used = Object.values(parts).reduce((sum, size) => sum + size, 0);
  const details = {
    window: window && sourceLink(hrefOf(threadId, { message: window.first }), counted(window.size, "earlier")),
    profile: parts.profile > 0 && sourceLink(viewHref("memory"), t`see it in Memory`),
    summary: parts.summary > 0 && sourceLink(hrefOf(threadId, { summary: 1 }), t`read it as it is now`),
    question: turn.tool_rounds > 0 && t`with ${counted(turn.tool_rounds, "rounds")}`,
  };
  const fact = (each) =>
    el(
      "li",
      factText(each),
      el(
        "footer",
        factDetails(each),
        statedLink(each, each.created_at, hrefOf),
        each.superseded_at && !each.lapsed && el("span", t`Ended ${time(each.superseded_at)}`),
      ),
    );
  const none =
    parts.recalled && !facts.length ? t`What was recalled has since been forgotten.` : t`No passage was recalled.`;
  return [
    Boolean(question) && el("blockquote.text", question),
    turn.question_forgotten && notice(t`The question for this reply has been forgotten.`),
    turn.only_quotes && notice(t`No model is set, so this reply quotes memory. A model would have been sent this.`),
    turn.question_shortened && notice(t`The question was too long to send whole. The model got its start and its end.`),
    section(
      t`Sent to the model`,
      t`${el("strong", number(used))} of ${number(budget)} tokens`,
      bar(parts, budget),
      legend(parts, details),
    ),
    section(t`Recalled passages`, "", hits.length ? hitList(hits, hrefOf) : el("p.hint", none)),
    facts.length > 0 && section(t`Facts shown`, "", el("ul.cards", facts.map(fact))),
  ];
}

function bar(parts, budget) {
  const present = Object.keys(PARTS).filter((name) => parts[name]);
  const label = (name) => t`${PARTS[name][0]}: ${number(parts[name])} tokens`;
  const segment = (name) => {
    const element = el("i", { "data-part": name, title: label(name) });
    element.style.width = `${(100 * parts[name]) / budget}%`;
    return element;
  };
  return el("div.budget", { role: "img", "aria-label": present.map(label).join(", ") }, present.map(segment));
}

function legend(parts, details) {
  const row = ([name, [label, meaning]]) =>
    el(
      parts[name] ? "tr" : "tr.unused",
      el("th", { scope: "row" }, el("i", { "data-part": name }), label),
      el("td", details[name] || meaning),
      el("td", number(parts[name] ?? 0)),
    );
  const shown = Object.entries(PARTS).filter(([name]) => name !== "tools" || parts.tools);
  return el("table.legend", el("tbody", shown.map(row)));
}
