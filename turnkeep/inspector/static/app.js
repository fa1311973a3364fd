// The shell: signing in, the sidebar, and which view the address names.

import { addressHasSecret, session, signIn, view } from "./api.js";
import { loadDrafts } from "./composer.js";
import { closeDialogs, drawer } from "./dialogs.js";
import { el, empty, failure, fill, iconButton, loading, timezone } from "./dom.js";
import { newThread, place, rewrite, space, threadHref, viewHref } from "./links.js";
import { memoryView } from "./memory.js";
import { searchView } from "./search.js";
import { Sidebar } from "./sidebar.js";
import { threadView } from "./thread.js";
import { language, t } from "./words.js";

const VIEWS = new Map(Object.entries({ thread: threadView, memory: memoryView, search: searchView }));

const sidebar = new Sidebar();
const main = el("main", { tabindex: -1 });

function header(title, ...rest) {
  const menu = iconButton("menu", t`Menu`, () => drawer(sidebar.element, "left"));
  menu.classList.add("menu");
  return el("header.bar", menu, title, rest);
}

/** Draw the view that the address names. With `afresh`, nothing of the current one is kept. */
function draw({ afresh = false } = {}) {
  let here = place();
  if (!VIEWS.has(here.view) || (here.view === "thread" && !here.id)) {
    history.replaceState(null, "", sidebar.latest ? threadHref(sidebar.latest) : newThread.href());
    here = place();
  }
  rewrite({ space: space.name });
  closeDialogs();
  sidebar.mark(here);
  const current = main.firstChild;
  if (!afresh && here.view === "thread" && current?.go) current.go(here);
  else {
    current?.leave?.();
    fill(main, VIEWS.get(here.view)(here, header));
  }
  const typing = matchMedia("(pointer: fine)").matches && main.querySelector("[data-first]");
  const isInView = () => document.activeElement !== main && main.contains(document.activeElement);
  setTimeout(() => isInView() || (typing || main).focus()); // once a drawer has closed
}

/** Draw a new address, in the space that it names. */
async function arrive() {
  const { space: named = space.name } = place();
  if (named !== space.name) {
    space.name = named;
    await sidebar.refresh();
  }
  draw();
}

function onKey(event) {
  const held = event.ctrlKey || event.metaKey;
  const asked = held ? event.key === "k" : event.key === "/" && !event.target.closest("input, textarea");
  if (!asked || event.target.closest("dialog")) return;
  event.preventDefault();
  location.hash = viewHref("search");
  main.querySelector("[type=search]")?.focus();
}

async function start() {
  document.documentElement.lang = language;
  fill(document.body, loading());
  try {
    await signIn();
    await loadDrafts();
    Object.assign(session, await view("session", { timezone }));
    space.name = place().space;
    sidebar.show(await sidebar.read());
  } catch (error) {
    const advice = el("p", t`Open the address that ${el("code", "turnkeep ui")} printed. It changes at each launch.`);
    const locked = error.status === 401 && empty(t`This page needs its token`, advice);
    fill(document.body, el("main.gate", el("img", { src: "/icon.svg", alt: "" }), locked || failure(error, start)));
    return;
  }
  fill(document.body, el("div.shell", sidebar.element, main), el("div.toast", { role: "status" }));
  addEventListener("hashchange", () => addressHasSecret() || arrive());
  addEventListener("keydown", onKey);
  addEventListener("click", ({ target }) => target.closest("a")?.href === location.href && draw());
  addEventListener("changed", async ({ detail }) => {
    await sidebar.refresh();
    if (detail.view) (main.firstChild.reload ?? draw)({ afresh: true }); // reloading in place keeps the scroll
  });
  draw();
}

addEventListener("hashchange", () => addressHasSecret() && location.reload());
start();
