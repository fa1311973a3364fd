// Building elements. A string is always a text node, and the page's policy forbids parsing one as HTML.

import { t } from "./words.js";

const ICONS = {
  back: "M9 14L4 9l5-5M4 9h10a6 6 0 010 12h-3",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  down: "M12 5v14M6 13l6 6 6-6",
  close: "M6 6l12 12M18 6L6 18",
  edit: "M4 20l1-4L16.5 4.5a2.1 2.1 0 013 3L8 19zM14.5 6.5l3 3",
  fold: "M9 6l6 6-6 6",
  forget: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  memory: "M12 12a4 4 0 100-8 4 4 0 000 8zM4.5 20a7.5 6 0 0115 0",
  menu: "M4 7h16M4 12h16M4 17h16",
  plus: "M12 5v14M5 12h14",
  search: "M11 18a7 7 0 100-14 7 7 0 000 14zM16 16l4.5 4.5",
  send: "M12 19V5M6 11l6-6 6 6",
  source: "M7 17L17 7M9 7h8v8",
  stop: "M7 7h10v10H7z",
  theme: "M20 14.5A8.5 8.5 0 119.5 4 7 7 0 0020 14.5z",
  why: "M4 5h16v5H4zM10 5v5M15 5v5M4 15h10M4 19h6",
};

/** `el("a.source", {href}, "text")`. Children that are null, undefined or false are left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  return fill(svg, path);
}

export const button = (label, onclick, kind = "plain") => el(`button.${kind}`, { type: "button", onclick }, label);

export const iconButton = (name, label, onclick) =>
  el("button.icon", { type: "button", title: label, "aria-label": label, onclick }, icon(name));

export const empty = (title, ...rest) => el("div.empty", el("h2", title), rest);

export const loading = () => el("div.loading", { role: "status", "aria-label": t`Loading` }, el("i"), el("i"), el("i"));

export const failure = (error, retry) =>
  el("div.failure", { role: "alert" }, el("p", sentence(error.message)), retry && button(t`Try again`, retry));

const latestLoad = new WeakMap();

/** Fill a container with what `build` resolves to, or with its error. Of overlapping loads, the last one shows. */
export async function load(container, build) {
  const ticket = {};
  latestLoad.set(container, ticket);
  if (!container.firstChild) fill(container, loading());
  const content = await build().catch((error) => failure(error, () => load(fill(container), build)));
  if (latestLoad.get(container) === ticket) keepingFocus(container, () => fill(container, content));
}

/** Redraw a container. If it held the focus, give that to the control now at the same place in the same section. */
export function keepingFocus(container, redraw) {
  const controlsIn = (scope) =>
    [...scope.querySelectorAll("a, button, summary")].filter((each) => each.checkVisibility());
  const focused = document.activeElement;
  if (focused === container || !container.contains(focused)) return redraw();
  const section = focused.closest("[data-section]");
  const at = controlsIn(section ?? container).indexOf(focused);
  const overall = controlsIn(container).indexOf(focused);
  redraw();
  const same = section && container.querySelector(`[data-section="${section.dataset.section}"]`);
  const controls = controlsIn(same ?? container);
  (controls[same ? at : overall] ?? controls.at(-1))?.focus();
}

const scrolls = new Map();

/** Remember how far an element is scrolled, under the name that `key` returns. Returns a function that goes back. */
export function rememberScroll(scroller, key) {
  scroller.addEventListener("scroll", () => scroller.offsetParent && scrolls.set(key(), scroller.scrollTop));
  return () => (scroller.scrollTop = scrolls.get(key()) ?? 0);
}

/** Make a long list one tab stop, with the arrow keys moving within it. Returns a function that sets the stop. */
export function roving(container, selector) {
  const items = () => [...container.querySelectorAll(selector)];
  const stopAt = (chosen) => {
    for (const item of items()) {
      const controls = item.querySelectorAll("a, button, .wide, [data-role=tool] > .text"); // or what scrolls
      for (const control of [item, ...controls]) control.tabIndex = item === chosen ? 0 : -1;
    }
  };
  container.addEventListener("focusin", ({ target }) => target.closest(selector) && stopAt(target.closest(selector)));
  container.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step || event.altKey || event.metaKey || event.shiftKey || !event.target.closest(selector)) return;
    const all = items();
    const next = all[all.indexOf(event.target.closest(selector)) + step];
    if (!next) return;
    event.preventDefault();
    next.focus({ preventScroll: true });
    next.scrollIntoView({ block: "nearest" });
  });
  return stopAt;
}

/** Safari ends a composition before its Enter arrives, and marks that key only by this code. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** Errors are worded for a terminal. One that starts with a name such as a host's or a field's keeps its case. */
const sentence = (text) =>
  text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?!…。]$/, "$&.");

const formats = {
  clock: new Intl.DateTimeFormat(navigator.language, { hour: "numeric", minute: "2-digit" }),
  day: new Intl.DateTimeFormat(navigator.language, { month: "short", day: "numeric" }),
  year: new Intl.DateTimeFormat(navigator.language, { dateStyle: "medium" }),
  full: new Intl.DateTimeFormat(navigator.language, { dateStyle: "full", timeStyle: "long" }),
};

export const timezone = formats.day.resolvedOptions().timeZone;

/** Show a day such as "2027-03-01", which is the same day in any time zone. */
export const day = (iso) => el("time", { datetime: iso }, formats.year.format(new Date(`${iso}T12:00`)));

export function time(iso, { clock = false } = {}) {
  const [then, now] = [new Date(iso), new Date()];
  const today = then.toDateString() === now.toDateString();
  const date = formats[then.getFullYear() === now.getFullYear() ? "day" : "year"].format(then);
  const text = [!today && date, (today || clock) && formats.clock.format(then)].filter(Boolean).join(" ");
  return el("time", { datetime: iso, title: formats.full.format(then) }, text);
}
