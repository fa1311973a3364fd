// One message of a transcript.

import { button, el, failure, fill, icon, iconButton, number, time } from "./dom.js";
import { withMarkdown } from "./markdown.js";

const ROLES = { user: "User", assistant: "Assistant", tool: "Tool result", system: "System" };
const LEFT = { summarized: "summarized", archived: "out of the window" };

export const speaker = ({ role, name }) => [ROLES[role] ?? "Summary", name].filter(Boolean).join(" · ");

/** `mark` is a span of the whole message, in code points as the server counts them. */
function marked(text, start, mark) {
  const points = [...text];
  const [from, to] = mark.map((at) => Math.max(at - start, 0));
  return [points.slice(0, from).join(""), el("mark", points.slice(from, to).join("")), points.slice(to).join("")];
}

/** `actions` has `explain`, `forget` and `readWhole`, each taking the message. */
export function messageElement(message, actions, mark) {
  const { role, zone, text, start, length } = message;
  const shown = (part, from) => (mark ? marked(part, from, mark) : role === "assistant" ? withMarkdown(part) : part);
  const body = el("div.text", shown(text, start));
  const rest = el("div.rest");

  async function showWhole() {
    try {
      fill(body, shown(await actions.readWhole(message), 0));
      rest.remove();
      element.focus({ preventScroll: true });
    } catch (error) {
      fill(rest, failure(error, showWhole));
    }
  }

  const why = message.explained && button([icon("why"), "Why this reply"], () => actions.explain(message), "why");
  const element = el(
    "article.message",
    { tabindex: -1, "data-role": role, "data-zone": zone, "aria-label": speaker(message) },
    el(
      "header",
      el("strong.text", speaker(message)),
      time(message.at, { clock: true }),
      LEFT[zone] && el("span.zone", LEFT[zone]),
      el(
        "span.actions",
        iconButton("forget", "Forget this message", () => actions.forget(message)),
        why,
      ),
    ),
    length > 0 && body,
    [...text].length < length && fill(rest, button(`Show all ${number(length)} characters`, showWhole, "link")),
    message.calls.map((call) => el("div.call.text", el("strong", `${call.name}`), " ", call.arguments)),
    message.attachments.map((kind) => el("span.tag", kind)),
  );
  element.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && event.target === element && why && why.click(),
  );
  return Object.assign(element, { message });
}

/** A message of the turn under way, which the archive's own replaces when the turn ends. */
export function liveElement(role, text) {
  const header = el("header", el("strong", ROLES[role]));
  return el("article.message.live", { "data-role": role, "data-zone": "window" }, header, el("div.text", text));
}
