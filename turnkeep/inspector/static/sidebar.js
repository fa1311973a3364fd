// Navigation, and the user's threads.

import { api, session, stored, view } from "./api.js";
import { button, el, failure, fill, icon, iconButton, keepingFocus, roving, time } from "./dom.js";
import { changed, newThread, place, rewrite, space, threadHref, viewHref } from "./links.js";
import { counted, t } from "./words.js";

const PAGE = 100;

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = stored("theme", next === system ? "" : next);
}

export class Sidebar {
  #limit = PAGE;
  #user = el("span.text");
  #spaces = el("select", { onchange: () => this.#switchSpace() });
  #list = el("div.threads");
  #stopAt = roving(this.#list, "a");
  #new = el("a", icon("plus"), t`New thread`);
  #search = el("a", icon("search"), t`Search`, el("kbd", { "aria-hidden": "true" }, "/"));
  #memory = el("a", icon("memory"), t`Memory`);

  /** The id of the thread that was used last. */
  latest;

  constructor() {
    this.#new.addEventListener("click", () => (this.#new.href = newThread.href()));
  }

  element = el(
    "nav.sidebar",
    { "aria-label": t`Navigation` },
    el("div.brand", el("img", { src: "/icon.svg", alt: "" }), "turnkeep"),
    el("label.spaces", el("small", t`Space`), this.#spaces),
    el("div.places", this.#new, this.#search, this.#memory),
    el("h2", t`Threads`),
    this.#list,
    el("footer", el("p", el("small", t`User`), this.#user), iconButton("theme", t`Switch light and dark`, switchTheme)),
  );

  /** List the threads of the chosen space if it exists, or else of the one used last. */
  async read() {
    const { spaces } = await view("session");
    const name = spaces.includes(space.name) ? space.name : spaces[0];
    return { spaces, name, ...(await api("GET", ["threads"], { query: { space: name, limit: this.#limit } })) };
  }

  show({ spaces, name, threads, has_more: more }) {
    fill(
      this.#spaces,
      spaces.toSorted().map((each) => el("option", { value: each }, each || t`Default`)),
    );
    this.#spaces.value = space.name = name;
    rewrite({ space: name });
    this.#spaces.parentElement.hidden = spaces.length < 2;
    this.latest = threads[0]?.id;
    this.#user.textContent = this.#user.title = session.user;
    const link = ({ id, title, updated_at: at, message_count: size, private: isPrivate }) =>
      el(
        "a",
        { href: threadHref(id) },
        el("span.text", title || id),
        el("small", time(at), ` · ${counted(size, "messages")}`, isPrivate && ` · ${t`Private`}`),
      );
    const showMore = async () => {
      this.#limit += PAGE;
      await this.refresh();
      this.#list.children[threads.length]?.focus();
    };
    fill(
      this.#list,
      threads.map(link),
      more && button(t`Show more`, showMore),
      !threads.length && el("p.hint", t`None yet.`),
    );
    this.mark(place());
  }

  async refresh() {
    try {
      const asked = space.name;
      const listed = await this.read();
      if (asked === space.name) keepingFocus(this.#list, () => this.show(listed));
    } catch (error) {
      fill(
        this.#list,
        failure(error, () => this.refresh()),
      );
    }
  }

  #switchSpace() {
    space.name = this.#spaces.value;
    this.#limit = PAGE;
    const { view: shown, id } = place();
    if (shown !== "thread" || id === newThread.id) rewrite({ space: space.name });
    else history.replaceState(null, "", "/"); // which opens the space's latest thread
    changed({ view: true });
  }

  mark({ view: shown, id }) {
    const current = shown !== "thread" ? viewHref(shown) : id === newThread.id ? newThread.href() : threadHref(id);
    [this.#new.href, this.#search.href, this.#memory.href] = [newThread.href(), viewHref("search"), viewHref("memory")];
    for (const link of this.element.querySelectorAll("a")) {
      link.ariaCurrent = link.getAttribute("href") === current ? "page" : null;
    }
    this.#stopAt(this.#list.querySelector("[aria-current]") ?? this.#list.querySelector("a"));
  }
}
