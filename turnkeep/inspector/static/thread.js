// A thread: its transcript, the chat, and the panel that explains a reply.

import { call, stream } from "./api.js";
import { composer } from "./composer.js";
import { formDialog, toast } from "./dialogs.js";
import { button, counted, el, empty, failure, fill, icon, iconButton, loading } from "./dom.js";
import { forget } from "./forget.js";
import { changed, place, threadHref } from "./links.js";
import { withMarkdown } from "./markdown.js";
import { liveElement } from "./message.js";
import { Transcript } from "./transcript.js";
import { TurnPanel } from "./turn.js";

/** The ids of the threads with a turn under way, which outlives its view. */
const answering = new Set();

export const threadView = (here, header) => new ThreadView(here, header).element;

class ThreadView {
  #title = el("div.title");
  #tools = el("div.tools");
  #announcer = el("p.unseen", { role: "status" });
  #chosen;

  constructor(here, header) {
    this.id = here.id;
    this.panel = new TurnPanel(this.id);
    this.composer = composer(this.id, (text) => this.#trySending(text));
    this.transcript = new Transcript(this.id, {
      explain: ({ id }) => this.#choose(id, { asked: true }),
      forget: (message) => this.#forgetMessage(message),
      readWhole: async ({ id }) => (await call("message", { thread_id: this.id, message_id: id })).text,
      drawn: () => this.#markChosen(),
    });
    this.latest = button([icon("down"), "Latest"], () => this.#open({}), "plain.latest");
    this.latest.hidden = true;
    this.transcript.element.addEventListener("scroll", () => (this.latest.hidden = this.transcript.isAtEnd));
    const dock = el("div.dock", this.latest, this.composer.element, this.#announcer);
    const chat = el("section.chat", header(this.#title, this.#tools), this.transcript.element, dock);
    this.element = el("div.thread", chat, this.panel.element);
    this.transcript.showInstead(loading());
    this.#open(here);
  }

  async #open(here) {
    const { message, turn, summary } = here;
    const around = message ?? turn;
    const mark = /^\d{1,9}-\d{1,9}$/.test(here.mark) ? here.mark.split("-").map(Number) : undefined;
    try {
      const page = await call("thread", { thread_id: this.id, around, mark: mark?.[0] });
      this.#show(page, around, mark, message && turn);
      const found = this.transcript.find(message);
      if (message && !found) toast("That message is no longer in the thread.");
      found?.classList.add("target");
      found?.focus({ preventScroll: true });
      if (summary && page.thread?.summary) this.#showSummary(page.thread.summary);
    } catch (error) {
      this.transcript.showInstead(failure(error, () => this.#open(here)));
    }
  }

  #show(page, target, mark, reply) {
    const { title, size, summary } = page.thread ?? {};
    const details = size > 0 && el("small", counted(size, "message"), " · ", el("code.text", this.id));
    fill(this.#title, el("h1.text", size ? title || this.id : "New thread"), details);
    fill(
      this.#tools,
      Boolean(summary) && button("Summary", () => this.#showSummary(summary)),
      size > 0 && iconButton("forget", "Forget this thread", () => this.#forgetThread()),
    );
    if (size) this.transcript.show(page, target, mark);
    else this.transcript.showInstead(welcome());
    const replies = this.transcript.items.map((item) => item.message).filter((each) => each.explained);
    const from = this.transcript.find(target)?.message.key;
    this.#choose(reply ?? (from ? replies.find(({ key }) => key >= from) : replies.at(-1))?.id);
  }

  #choose(messageId, { asked = false } = {}) {
    this.#chosen = messageId;
    this.#markChosen();
    this.panel.show(messageId, { reveal: asked });
    if (asked) history.replaceState(null, "", threadHref(this.id, { turn: messageId })); // so that Back returns here
  }

  #markChosen() {
    for (const item of this.transcript.items) item.ariaCurrent = item.message.id === this.#chosen ? "true" : null;
  }

  #trySending(text, options) {
    if (answering.has(this.id)) {
      toast("A reply is still being written.");
      return false;
    }
    answering.add(this.id);
    this.#send(text, options).finally(() => answering.delete(this.id));
    return true;
  }

  async #send(text, { isStored = false } = {}) {
    const { transcript } = this;
    if (!transcript.holdsEnd) await this.#open({});
    if (!transcript.items.length) transcript.showInstead([]);
    history.replaceState(null, "", threadHref(this.id));
    const reply = liveElement("assistant", "");
    fill(transcript.live, !isStored && liveElement("user", text), reply);
    transcript.toEnd();

    let streaming, error;
    await stream("chat", { thread_id: this.id, text }, ({ id, text: piece }) => {
      const following = transcript.isAtEnd;
      const gap = streaming && streaming !== id ? "\n\n" : ""; // a new message, after a round of tools
      fill(reply.lastChild, withMarkdown(reply.lastChild.textContent + gap + piece));
      streaming = id;
      if (following) transcript.toEnd();
    }).catch((thrown) => (error = thrown));

    const page = await call("thread", { thread_id: this.id }).catch((thrown) => void (error ??= thrown));
    const last = page?.messages?.findLast(({ role }) => role === "user");
    const kept = Boolean(last) && last.length === [...text].length && text.startsWith(last.text);
    if (error && !kept) this.composer.restore(text);
    changed({ view: !this.element.isConnected && place().id === this.id });
    if (!this.element.isConnected) return error && toast(`A reply failed: ${error.message}`);

    const settle = () => {
      fill(transcript.live, error && failure(error, () => this.#retry(text, kept)));
      if (page) this.#show(page);
    };
    if (transcript.isAtEnd || error) settle();
    else transcript.keepingPlace(settle);
    if (error) transcript.toEnd();
    else this.#announcer.textContent = reply.lastChild.textContent;
  }

  #retry(text, isStored) {
    this.composer.withdraw(text);
    this.#trySending(text, { isStored });
  }

  #showSummary(summary) {
    const hint = el("p.hint", "It stands in for the messages that have left the window. They are still kept in full.");
    formDialog({ title: "Summary", body: [hint, el("p.text", summary)] });
  }

  #forgetThread() {
    forget("Forget this thread?", { thread_id: this.id }, () => {
      history.replaceState(null, "", "/");
      changed({ view: true });
    });
  }

  #forgetMessage({ id }) {
    const item = this.transcript.find(id);
    const items = this.transcript.items;
    const neighbour = items[items.indexOf(item) + 1] ?? items[items.indexOf(item) - 1];
    forget("Forget this message?", { thread_id: this.id, message_id: id }, () => {
      history.replaceState(null, "", threadHref(this.id, { turn: neighbour?.message.id }));
      changed({ view: true });
    });
  }
}

const welcome = () =>
  empty(
    "Start a conversation",
    el(
      "p",
      "Say something about yourself, in English or 中文. Then ask about it in another thread and see what is recalled.",
    ),
  );
