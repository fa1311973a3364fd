// Addresses hold ids only. A query or a title would outlive forgetting, in the browser's history.

import { el, icon, time } from "./dom.js";

export function threadHref(id, extras = {}) {
  const given = Object.entries({ id, ...extras }).filter(([, value]) => value != null);
  return `#/thread?${new URLSearchParams(given)}`;
}

export const newThreadHref = () => threadHref(`web-${crypto.randomUUID().slice(-12)}`);

export function place() {
  const [, view = "", query = ""] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

/** Tell the shell that stored data changed. `view` asks it to draw the current view again too. */
export const changed = ({ view = false } = {}) => dispatchEvent(new CustomEvent("changed", { detail: { view } }));

export const sourceLink = (href, ...label) => el("a.source", { href }, el("span", label), icon("source"));

/** A link to the message in which a fact or a preference was stated. */
export const statedLink = ({ thread_id, message_id }, when) =>
  message_id == null
    ? el("span", "Added by hand, ", time(when))
    : sourceLink(threadHref(thread_id, { message: message_id }), "Said ", time(when));
