// A thread: its transcript and the chat, beside the panel that explains a reply.

import { api, complete, follow, post, view } from "./api.js";
import { composer, isBlank, saveDraft } from "./composer.js";
import { field, formDialog, toast } from "./dialogs.js";
import { button, el, empty, failure, fill, icon, iconButton, loading } from "./dom.js";
import { forget } from "./forget.js";
import { changed, newThread, rewrite, space, threadHref } from "./links.js";
import { isWhole, liveElement } from "./message.js";
import { Transcript } from "./transcript.js";
import { TurnPanel } from "./turn.js";
import { counted, t } from "./words.js";

const SUMMARIES = {
  summarized: [t`Summary`, t`It stands in for the messages that have left the window. They are still kept in full.`],
  extracted: [
    t`Extracts`,
    t`No model has summarized this thread. These are a few sentences copied from its older messages, which are all still kept.`,
  ],
  noted: [
    t`Progress notes`,
    t`They stand in for the tool rounds and messages that have left the window. Every result is still kept in full.`,
  ],
};

/** The panel stays in place while links are followed, so that its reader does not lose their place. */
export function threadView(here, header) {
  const panel = new TurnPanel();
  let chat = new Chat(here, header, panel);
  const element = el("div.thread", chat.element, panel.element);
  const leave = () => chat.leave();

  function go(there) {
    const old = chat;
    old.leave();
    chat = new Chat(there, header, panel);
    old.element.replaceWith(chat.element);
  }

  return Object.assign(element, { go, leave });
}

class Chat {
  #title = el("div.title");
  #tools = el("div.tools");
  #jumps = el("div.jumps");
  #announcer = el("p.unseen", { role: "status" });
  #left = new AbortController();
  #answering = false;
  #isNew = false;
  #opened;

  constructor(here, header, panel) {
    this.id = here.id;
    this.panel = panel;
    this.composer = composer(this.id, {
      send: (content) => this.#sendTyped(content),
      stop: () => post("stop", { thread_id: this.id }).catch((error) => toast(error.message)),
      typed: () => this.#isNew && newThread.hold(this.id),
    });
    this.transcript = new Transcript(this.id, {
      explain: ({ id }) => this.#explain(id),
      forget: (message) => this.#forgetMessage(message),
      readWhole: ({ id }) => view("message", { thread_id: this.id, message_id: id }),
      drawn: () => this.#markPlace(),
    });
    this.latest = button([icon("down"), t`Latest`], () => this.#toLatest());
    this.latest.hidden = true;
    this.transcript.element.addEventListener("scroll", () => (this.latest.hidden = this.transcript.isAtEnd));
    const dock = el("div.dock", this.#jumps, this.composer.element, this.#announcer);
    this.element = el("section.chat", header(this.#title, this.#tools), this.transcript.element, dock);
    this.transcript.showInstead(loading());
    this.#opened = this.#open(here);
  }

  /** Draw no more. A turn under way goes on. */
  leave() {
    this.#left.abort();
  }

  /** Open the thread at `message`, or at the reply `turn`. With `of`, that reply is in another thread. */
  async #open(here) {
    const { message, turn, summary, of = this.id } = here;
    const around = message ?? (of === this.id ? turn : undefined);
    const mark = /^\d{1,9}-\d{1,9}$/.test(here.mark) ? here.mark.split("-").map(Number) : undefined;
    const isSource = Boolean(turn && (message || summary));
    const back = () => (location.hash = threadHref(of, { turn }));
    fill(this.#jumps, isSource && button([icon("back"), t`Back to the reply`], back), this.latest);
    try {
      const page = await view("thread", { thread_id: this.id, around, mark });
      if (this.#left.signal.aborted) return;
      if (here.private && !page.thread?.message_count) Object.assign(newThread, { id: this.id, private: true });
      this.#show(page, around, mark, isSource && [of, turn]);
      const found = this.transcript.find(message);
      if (message && !found) toast(t`That message is no longer in the thread.`);
      found?.classList.add("target");
      found?.focus({ preventScroll: true });
      if (summary && page.thread?.summary) showSummary(page.thread);
      if (page.answering && !this.#answering) this.#follow();
      else this.#noteIfUnanswered(page);
    } catch (error) {
      this.transcript.showInstead(failure(error, () => this.#open(here)));
    }
  }

  #toLatest() {
    history.replaceState(null, "", threadHref(this.id));
    return this.#open({});
  }

  /** Draw a page of the thread. `explained` names the reply for the panel, by default the nearest one. */
  #show(page, target, mark, explained) {
    const { thread } = page;
    this.#isNew = !thread?.message_count;
    if (!this.#isNew) newThread.release(this.id);
    if (!this.#isNew && thread.space !== space.name) {
      rewrite({ space: (space.name = thread.space) });
      changed();
    }
    this.#showHeader(thread);
    if (this.#isNew) this.transcript.showInstead(welcome(this.id));
    else this.transcript.show(page, target, mark);
    const replies = this.transcript.items.map((item) => item.message).filter((each) => each.explained);
    const from = this.transcript.find(target)?.message.key;
    const nearest = (from && replies.find(({ key }) => key >= from)) || replies.at(-1);
    if (explained) this.panel.show(...explained);
    else if (nearest) this.panel.show(this.id, nearest.id);
    else this.panel.showNothing({ imported: page.messages?.some(({ role }) => role === "assistant") });
    this.#markPlace();
  }

  #showHeader(thread) {
    if (this.#isNew) {
      fill(this.#tools);
      return fill(this.#title, el("h1", t`New thread`));
    }
    const about = [thread.private && t`Private`, thread.space, counted(thread.message_count, "messages")];
    const details = el("small", about.filter(Boolean).join(" · "), " · ", el("code.text", this.id));
    fill(this.#title, el("h1.text", thread.title || this.id), details);
    fill(
      this.#tools,
      Boolean(thread.summary) && button(SUMMARIES[thread.kind][0], () => showSummary(thread)),
      iconButton("edit", t`Rename this thread`, () => this.#rename(thread)),
      iconButton("forget", t`Forget this thread`, () => this.#forgetThread()),
    );
  }

  #explain(messageId) {
    this.panel.show(this.id, messageId);
    this.panel.reveal();
    this.#markPlace();
    history.replaceState(null, "", threadHref(this.id, { turn: messageId })); // so that Back returns here
  }

  #markPlace() {
    const { items, isAtEnd, holdsEnd, live } = this.transcript;
    for (const item of items) item.ariaCurrent = this.panel.shows(this.id, item.message.id) ? "true" : null;
    live.hidden = !holdsEnd;
    this.latest.hidden = isAtEnd;
  }

  #noteIfUnanswered({ messages, later }) {
    const last = messages?.at(-1);
    if (this.#answering || later || last?.role !== "user" || last.zone === "added") return;
    const question = asQuestion(last);
    const again = question && button(t`Ask again`, () => this.#trySending(question, { isStored: true }), "link");
    const following = this.transcript.isAtEnd;
    fill(this.transcript.live, el("p.unanswered", t`No reply is stored for this message.`, again));
    if (following) this.transcript.toEnd();
  }

  /** The words of a question that is still unanswered ask it again, and are not stored twice. */
  #sendTyped(content) {
    const last = this.transcript.holdsEnd && this.transcript.items.at(-1)?.message;
    const isStored = last?.role === "user" && last.text === content && Boolean(asQuestion(last));
    return this.#trySending({ id: isStored ? last.id : crypto.randomUUID(), content }, { isStored });
  }

  #trySending(question, { isStored = false } = {}) {
    if (this.#answering) {
      toast(t`A reply is still being written.`);
      return false;
    }
    this.#follow(question, isStored);
    return true;
  }

  /** Show a turn as it runs, and then as it was stored. A `question` begins it; with none, it is under way already. */
  async #follow(question, isStored = true) {
    const { transcript } = this;
    const { signal } = this.#left;
    this.composer.setAnswering((this.#answering = true));
    const { name } = space;
    if (question) {
      await this.#opened; // which tells whether the thread is new
      if (!transcript.holdsEnd) await this.#toLatest();
      if (!signal.aborted) rewrite({ message: null, mark: null, turn: null, of: null, summary: null });
    }
    const place = { space: name, private: this.id === newThread.id && newThread.private };
    if (!transcript.items.length) transcript.showInstead([]);
    const reply = liveElement("assistant");
    const wasAtEnd = transcript.isAtEnd;
    fill(transcript.live, !isStored && liveElement("user", question.content), reply);
    if (question || wasAtEnd) transcript.toEnd();

    const update = formatting((sofar) => {
      const following = transcript.isAtEnd;
      reply.update(sofar);
      if (following) transcript.toEnd();
    });
    let error, hasForgotten;
    addEventListener("forgot", () => (hasForgotten = true), { once: true });
    // The view that asked listens to the end even once it is left, so that a failure is never silent.
    const turn = question
      ? complete(this.id, question, this.#isNew || place.private ? place : {}, update)
      : follow(this.id, update, signal);
    if (this.#isNew) this.#listOnceStored(turn);
    await turn.catch((thrown) => (error = thrown));
    changed();
    if (signal.aborted && !question) return;
    const page = await view("thread", { thread_id: this.id }).catch((thrown) => void (error ??= thrown));
    const asked = page?.messages?.findLast(({ role }) => role === "user");
    isStored = !question || Boolean(page?.messages?.some(({ id }) => id === question.id));
    if (!isStored && !hasForgotten) this.composer.restore(question.content); // unless it is gone on purpose
    if (page?.thread?.message_count) newThread.release(this.id);
    if (signal.aborted) return question && error && toast(t`A reply failed: ${error.message}`);
    this.composer.setAnswering((this.#answering = false));
    this.#settle(page, error, question ?? asQuestion(asked), isStored);
    if (!error) this.#announcer.textContent = transcript.items.at(-1)?.querySelector(":scope > .text")?.textContent;
  }

  /** List a new thread as soon as its question is stored, which may be long before the reply's first word. */
  async #listOnceStored(turn) {
    const ended = turn.catch(() => {}).then(() => true);
    while (!(await Promise.race([ended, new Promise((resolve) => setTimeout(resolve, 150))]))) {
      const page = await view("thread", { thread_id: this.id }).catch(() => ({}));
      if (!page.thread?.message_count) continue;
      newThread.release(this.id);
      return changed();
    }
  }

  /** Put the stored turn in the place of the live one. */
  #settle(page, error, question, isStored) {
    const { transcript } = this;
    const retry = () => {
      this.composer.withdraw(question.content);
      this.#trySending(question, { isStored });
    };
    const draw = () => {
      fill(transcript.live, error && failure(error, question && retry));
      if (page) this.#show(page);
      if (!error) this.#noteIfUnanswered(page);
    };
    if (error) {
      draw();
      transcript.toEnd();
    } else if (transcript.isAtEnd) draw();
    else if (transcript.holdsEnd) transcript.keepingPlace(draw);
    else fill(transcript.live);
  }

  #rename(thread) {
    const input = el("input", { autocomplete: "off" });
    input.value = thread.title;
    const save = async () => {
      if (input.value === thread.title) return;
      thread.title = (await api("PATCH", ["threads", this.id], { body: { title: input.value } })).title;
      this.#title.firstChild.textContent = thread.title || this.id;
      changed();
    };
    const body = field(t`Title`, input, t`Leave it empty to use the start of the first question.`);
    formDialog({ title: t`Rename this thread`, body, action: t`Save`, submit: save });
    input.select();
  }

  #forgetThread() {
    forget(t`Forget this thread?`, { thread_id: this.id }, () => history.replaceState(null, "", "/"));
  }

  #forgetMessage({ id }) {
    const { items } = this.transcript;
    const at = items.indexOf(this.transcript.find(id));
    const stayNear = threadHref(this.id, { turn: (items[at + 1] ?? items[at - 1])?.message.id });
    const target = { thread_id: this.id, message_id: id };
    forget(t`Forget this message?`, target, () => history.replaceState(null, "", stayNear));
  }
}

/** A stored message as a question to send again, if it can be sent just as it is. */
const asQuestion = (message) =>
  message && isWhole(message) && !isBlank(message.text) && !message.attachments.length
    ? { id: message.id, content: message.text }
    : null;

/** Make a function that takes a growing text, and passes it to `show` with its Markdown as often as that is cheap. */
function formatting(show) {
  let latest, shown, busy;
  return async (text) => {
    latest = text;
    if (busy) return;
    for (busy = true; shown !== latest; await new Promise((resolve) => setTimeout(resolve, 50 + shown.length / 50))) {
      const { tree } = await post("markdown", { text: (shown = latest) }).catch(() => ({}));
      if (latest.startsWith(shown)) show({ text: shown, tree });
    }
    busy = false;
  };
}

function showSummary({ summary, kind }) {
  const [title, hint] = SUMMARIES[kind];
  formDialog({ title, body: [el("p.hint", hint), el("p.text", summary)] });
}

function welcome(threadId) {
  const isPrivate = threadId === newThread.id && newThread.private;
  if (isPrivate) rewrite({ private: 1 });
  const onchange = ({ target }) => {
    Object.assign(newThread, { id: threadId, private: target.checked });
    rewrite({ private: target.checked ? 1 : null });
    saveDraft(threadId);
  };
  const box = el("input", { type: "checkbox", checked: isPrivate, onchange });
  return empty(
    t`Start a conversation`,
    el(
      "p",
      t`Say something about yourself, in English or 中文. Then ask about it in another thread and see what is recalled.`,
    ),
    el("label.choice", box, t`Private: it neither uses nor adds to the user’s memory`),
  );
}
