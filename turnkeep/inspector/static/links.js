// Addresses hold ids only. A query or a title would outlive forgetting, in the browser's history.

import { el, icon, time } from "./dom.js";
import { t } from "./words.js";

/** The space whose threads, facts and passages are shown. The default one is named "". Every address says which. */
export const space = { name: undefined };

export function viewHref(view, fields = {}) {
  const given = Object.entries({ space: space.name, ...fields }).filter(([, value]) => value != null);
  return `#/${view}?${new URLSearchParams(given)}`;
}

export const threadHref = (id, extras = {}) => viewHref("thread", { id, ...extras });

const freshId = () => `web-${crypto.randomUUID().slice(-12)}`;

/** Where "New thread" leads: to the same unsent thread, and so to its draft, until a message is sent there. */
export const newThread = {
  id: freshId(),
  private: false,
  href: () => threadHref(newThread.id, { private: newThread.private ? 1 : null }),
  hold: (id) => id === newThread.id || Object.assign(newThread, { id, private: false }),
  release: (id) => id === newThread.id && Object.assign(newThread, { id: freshId(), private: false }),
};

export function place() {
  const [, view = "", query = ""] = location.hash.match(/^#\/(\w*)\??(.*)$/) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

/** Change some fields of the address, with no new step in the browser's history. */
export function rewrite(changes) {
  const { view, ...fields } = place();
  if (view) history.replaceState(null, "", viewHref(view, { ...fields, ...changes }));
}

/** Tell the shell that stored data changed. `view` asks it to draw the current view again too. */
export const changed = ({ view = false } = {}) => dispatchEvent(new CustomEvent("changed", { detail: { view } }));

export const sourceLink = (href, ...label) => el("a.source", { href }, el("span", label), icon("source"));

/** A link to the message in which a fact or a preference was stated, or to the turn in which a note was saved. */
export function statedLink({ thread_id, message_id, by_assistant }, when, hrefOf = threadHref) {
  if (message_id == null) return el("span", by_assistant ? t`Saved ${time(when)}` : t`Added by hand, ${time(when)}`);
  const label = by_assistant ? t`Saved ${time(when)}` : t`Said ${time(when)}`;
  return sourceLink(hrefOf(thread_id, { message: message_id }), label);
}
