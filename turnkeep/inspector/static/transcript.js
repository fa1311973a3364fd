// A transcript that pages in both directions and keeps a bounded number of messages in the document.

import { view } from "./api.js";
import { button, el, failure, fill, icon, roving } from "./dom.js";
import { isWhole, messageElement } from "./message.js";
import { counted, t } from "./words.js";

const MOST_HELD = 250;
const STOPS = ".message:not([hidden]), .rounds";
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
  #stopAt = roving(this.#list, STOPS);
  #reading = null;
  /** A run of tool rounds is open if one of its messages is here. */
  #unfolded = new Set();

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
    const found = this.find(target);
    if (found) this.#unfolded.add(target);
    this.#decorate();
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
    const anchor = this.items.find((item) => !item.hidden && item.getBoundingClientRect().bottom > top);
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
    const page = await view("page", { thread_id: this.threadId, side, key }).catch((error) => ({ error }));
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
      this.#fold();
      const items = earlier ? this.items : this.items.reverse();
      const limit = items.filter((item) => !item.hidden)[MOST_HELD];
      for (const far of limit ? items.slice(items.indexOf(limit)) : []) {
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
    this.#fold();
    const items = this.items;
    items.forEach((item, index) => {
      const { zone } = item.message;
      if (index ? zone === items[index - 1].message.zone : this.#more.earlier) return;
      const [name, meaning] = ZONES[zone];
      const row = item.previousSibling?.matches(".rounds") ? item.previousSibling : item;
      row.before(el("p.divider", { "data-zone": zone }, el("strong", name), el("span", meaning)));
    });
    const stops = [...this.#list.querySelectorAll(STOPS)];
    this.#stopAt(stops.find((stop) => stop.tabIndex === 0) ?? stops.at(-1));
    this.actions.drawn();
    // Folded rounds take no room, so there may be nothing to scroll.
    if (this.element.isConnected && items.some((item) => item.hidden)) setTimeout(() => this.#readNearEdges());
  }

  /** Put one row in the place of each run of tool rounds that reach the model in the same way. */
  #fold() {
    for (const row of this.#list.querySelectorAll(".rounds")) row.remove();
    const runs = [[]];
    for (const item of this.items) {
      const { role, calls, zone } = item.message;
      const isStep = role === "tool" || calls.length > 0;
      if (!isStep || zone !== runs.at(-1)[0]?.message.zone) runs.push([]);
      if (isStep) runs.at(-1).push(item);
      item.hidden = false;
    }
    for (const run of runs) {
      const calls = run.map((item) => item.message.calls).filter((each) => each.length);
      if (calls.length > 1) run[0].before(this.#foldingRow(run, calls));
    }
  }

  #foldingRow(run, calls) {
    const ids = run.map((item) => item.message.id);
    const setOpen = (isOpen) => {
      row.ariaExpanded = isOpen;
      for (const item of run) item.hidden = !isOpen;
      for (const id of ids) this.#unfolded[isOpen ? "add" : "delete"](id);
    };
    const tools = el("span.text", [...new Set(calls.flat().map(({ name }) => name))].join(", "));
    const failed = run.some((item) => item.message.failed) && el("span.tag", t`The tool failed.`);
    const label = [icon("fold"), el("strong", counted(calls.length, "rounds")), tools, failed];
    const row = button(label, () => (setOpen(row.ariaExpanded !== "true"), this.#stopAt(row)), "rounds");
    Object.assign(row, { tabIndex: -1 }).dataset.zone = run[0].message.zone;
    setOpen(ids.some((id) => this.#unfolded.has(id)));
    return row;
  }
}
