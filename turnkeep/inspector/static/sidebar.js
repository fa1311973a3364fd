// Navigation, and the user's threads.

import { call, stored } from "./api.js";
import { button, counted, el, failure, fill, icon, iconButton, roving, time } from "./dom.js";
import { newThreadHref, place, threadHref } from "./links.js";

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
  #list = el("div.threads");
  #stopAt = roving(this.#list, "a");
  #new = el("a", { href: newThreadHref() }, icon("plus"), "New thread");

  /** The id of the thread that was used last. */
  latest;

  element = el(
    "nav.sidebar",
    { "aria-label": "Navigation" },
    el("div.brand", el("img", { src: "/icon.svg", alt: "" }), "turnkeep"),
    el(
      "div.places",
      this.#new,
      el("a", { href: "#/search" }, icon("search"), "Search", el("kbd", { "aria-hidden": "true" }, "/")),
      el("a", { href: "#/memory" }, icon("memory"), "Memory"),
    ),
    el("h2", "Threads"),
    this.#list,
    el("footer", el("p", el("small", "User"), this.#user), iconButton("theme", "Switch light and dark", switchTheme)),
  );

  show({ user, threads, more }) {
    this.latest = threads[0]?.id;
    this.#user.textContent = this.#user.title = user;
    const link = ({ id, title, at, size }) =>
      el(
        "a",
        { href: threadHref(id) },
        el("span.text", title || id),
        el("small", time(at), ` · ${counted(size, "message")}`),
      );
    const showMore = async () => {
      this.#limit += PAGE;
      await this.refresh();
      this.#list.children[threads.length]?.focus();
    };
    fill(
      this.#list,
      threads.map(link),
      more && button("Show more", showMore),
      !threads.length && el("p.hint", "None yet."),
    );
    this.mark(place());
  }

  async refresh() {
    try {
      this.show(await call("threads", { limit: this.#limit }));
    } catch (error) {
      fill(
        this.#list,
        failure(error, () => this.refresh()),
      );
    }
  }

  mark({ view, id }) {
    const current = view === "thread" ? threadHref(id) : `#/${view}`;
    this.#new.href = newThreadHref();
    for (const link of this.element.querySelectorAll("a")) {
      link.ariaCurrent = link.getAttribute("href") === current ? "page" : null;
    }
    this.#stopAt(this.#list.querySelector("[aria-current]") ?? this.#list.querySelector("a"));
  }
}
