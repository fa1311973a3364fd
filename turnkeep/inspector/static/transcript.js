// A transcript that pages in both directions and keeps a bounded number of messages in the document.

import { call } from "./api.js";
import { button, el, failure, fill, roving } from "./dom.js";
import { isWhole, messageElement } from "./message.js";
import { t } from "./words.js";

const MOST_HELD = 250;
const ZONES = {
  summarized: [t`Summarized`, t`reaches the model through the summary and recall`],
  extracted: [t`Extracts only`, t`the model gets a few sentences copied from these, and what recall finds`],
  noted: [t`In the progress notes`, t`the model gets notes on these, and can read a result again`],
  archived: [t`Out of the window`, t`kept, and reaches the model only through recall`],
  skipped: [t`Not sent last time`, t`there was no room for these in the last request`],
  window: [t`In the window`, t`recent messages, which the model reads directly`],
  added: [t`Added or imported`, t`the next reply reads as many of the latest as fit`],
};
const MORE = { earlier: t`Show earlier messages`, later: t`Show later messages` };

export class Transcript {
  #list = el("div.messages");
  #edges = { earlier: el("div.edge"), later: el("div.edge") };
  #more = { earlier: false, later: false };
  #stopAt = roving(this.#list, ".message");
  #reading = null;

  /** Holds the turn under way, and its failure. */
  live = el("div.messages");
  element = el("div.scroller", el("div.column", this.#edges.earlier, this.#list, this.#edges.later, this.live));

  constructor(threadId, actions) {
    this.threadId = threadId;
    this.actions = actions;
    this.element.addEventListener("scroll", () => this.#readNearEdges(), { passive: true });
  }

  get items() {
    return [...this.#list.querySelectorAll(".message")];
  }

  get holdsEnd() {
    return !this.#more.later;
  }

  get isAtEnd() {
    return this.holdsEnd && this.#distance("later") < 80;
  }

  find(messageId) {
    return this.items.find((item) => item.message.id === messageId);
  }

  /** Replace what is shown, and scroll to the `target` message or else to the end. */
  show({ messages = [], earlier = false, later = false }, target, mark) {
    this.#reading = null;
    this.#more = { earlier, later };
    for (const message of messages) this.#keepUnfolded(message);
    fill(
      this.#list,
      messages.map((message) => messageElement(message, this.actions, message.id === target && mark)),
    );
    this.#decorate();
    const found = this.find(target);
    if (!found) return this.toEnd();
    const tall = found.offsetHeight > this.element.clientHeight;
    (found.querySelector("mark") ?? found).scrollIntoView({ block: tall && !mark ? "start" : "center" });
    this.#stopAt(found);
  }

  showInstead(content) {
    this.show({});
    fill(this.#list, content);
  }

  toEnd() {
    this.element.scrollTop = this.element.scrollHeight;
  }

  /** Make a change without moving what is being read. */
  keepingPlace(change) {
    const top = this.element.getBoundingClientRect().top;
    const anchor = this.items.find((item) => item.getBoundingClientRect().bottom > top);
    const before = anchor?.getBoundingClientRect().top;
    change();
    const after = this.find(anchor?.message.id)?.getBoundingClientRect().top;
    if (after !== undefined) this.element.scrollTop += after - before;
  }

  /** Give a message that arrives folded the whole text that it already shows. */
  #keepUnfolded(message) {
    const shown = !isWhole(message) && this.find(message.id)?.message;
    if (!shown || !isWhole(shown) || shown.length !== message.length) return;
    Object.assign(message, { text: shown.text, start: 0, tree: shown.tree });
  }

  #distance(side) {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    return side === "earlier" ? scrollTop : scrollHeight - scrollTop - clientHeight;
  }

  #readNearEdges() {
    for (const side of ["earlier", "later"]) {
      const failed = this.#edges[side].querySelector(".failure");
      if (this.#more[side] && !failed && this.#distance(side) < 600) this.#read(side);
    }
  }

  async #read(side) {
    if (this.#reading) return;
    const reading = (this.#reading = {});
    const earlier = side === "earlier";
    const key = this.items.at(earlier ? 0 : -1).message.key;
    const page = await call("page", { thread_id: this.threadId, side, key }).catch((error) => ({ error }));
    if (this.#reading !== reading) return;
    this.#reading = null;
    if (page.error)
      return fill(
        this.#edges[side],
        failure(page.error, () => this.#read(side)),
      );
    this.keepingPlace(() => {
      this.#list[earlier ? "prepend" : "append"](...page.messages.map((each) => messageElement(each, this.actions)));
      this.#more[side] = page[side];
      for (const far of earlier ? this.items.slice(MOST_HELD) : this.items.slice(0, -MOST_HELD)) {
        far.remove();
        this.#more[earlier ? "later" : "earlier"] = true;
      }
      this.#decorate();
    });
  }

  #decorate() {
    for (const [side, edge] of Object.entries(this.#edges)) {
      fill(edge, this.#more[side] && button(MORE[side], () => this.#read(side), "link"));
    }
    for (const divider of this.#list.querySelectorAll(".divider")) divider.remove();
    const items = this.items;
    items.forEach((item, index) => {
      const { zone } = item.message;
      if (index ? zone === items[index - 1].message.zone : this.#more.earlier) return;
      const [name, meaning] = ZONES[zone];
      item.before(el("p.divider", { "data-zone": zone }, el("strong", name), el("span", meaning)));
    });
    this.#stopAt(items.find((item) => item.tabIndex === 0) ?? items.at(-1));
    this.actions.drawn();
  }
}
