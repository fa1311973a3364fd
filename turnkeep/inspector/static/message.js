// One message of a transcript.

import { button, el, failure, fill, icon, iconButton, time } from "./dom.js";
import { markdown } from "./markdown.js";
import { number, t } from "./words.js";

const ROLES = { user: t`User`, assistant: t`Assistant`, tool: t`Tool result`, system: t`System` };
const OUTSIDE = {
  summarized: t`summarized`,
  extracted: t`out of the window`,
  noted: t`out of the window`,
  archived: t`out of the window`,
  skipped: t`not sent`,
};

/** By the message's `hidden` level: a mark, and what it means. */
const HIDDEN = {
  1: [t`This thread only`, t`The user asked not to have this remembered. No other thread is shown it.`],
  2: [t`Hidden from recall`, t`The user said to forget this. It is still stored, and recall leaves it out.`],
  3: [t`Hidden from models`, t`It is related to something forgotten. It is still stored, and no model is shown it.`],
};

export const speaker = ({ role, name }) => [ROLES[role] ?? t`Summary`, name].filter(Boolean).join(" · ");

export const isWhole = ({ text, length }) => [...text].length === length;

/** Highlight `mark`, a span of the whole message, counted in code points as the server counts them. */
function marked({ text, start }, mark) {
  const points = [...text];
  const [from, to] = mark.map((at) => Math.max(at - start, 0));
  return [points.slice(0, from).join(""), el("mark", points.slice(from, to).join("")), points.slice(to).join("")];
}

const plainText = (message, mark) => el("div.text", mark ? marked(message, mark) : message.text);

const formatted = (message, mark) => (message.tree ? markdown(message.tree) : plainText(message, mark));

const hasMarkup = ({ tree, text }) =>
  tree?.length > 0 && !tree.every((node) => node[0] === "p" && text.includes(node[2]));

function toolCall({ name, arguments: given }) {
  return el("div.call.text", el("span", t`Calls`), " ", el("strong", `${name}`), " ", given);
}

/** Build a message. `actions` has `explain`, `forget` and `readWhole`, each taking the message. */
export function messageElement(message, actions, mark) {
  const { role, zone, length } = message;
  const [aside, meaning] = HIDDEN[message.hidden] ?? [];
  let body = formatted(message, mark);
  const rest = el("div.rest");
  const source = hasMarkup(message) && iconButton("code", t`Show as written`, switchSource);

  function draw() {
    const next = (source?.ariaPressed === "true" ? plainText : formatted)(message, mark);
    body.replaceWith(next);
    body = next;
  }

  function switchSource() {
    source.ariaPressed = source.ariaPressed !== "true";
    draw();
  }

  async function showWhole() {
    try {
      Object.assign(message, await actions.readWhole(message));
      draw();
      rest.remove();
      element.focus({ preventScroll: true });
    } catch (error) {
      fill(rest, failure(error, showWhole));
    }
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || event.target !== element || !why) return;
    event.preventDefault(); // or the same key would press the Close button of the drawer that opens
    why.click();
  }

  const why = message.explained && button([icon("why"), t`Why this reply`], () => actions.explain(message), "why");
  const element = el(
    "article.message",
    { tabindex: -1, "data-role": role, "data-zone": zone, "aria-label": speaker(message), onkeydown },
    el(
      "header",
      el("strong.text", speaker(message)),
      time(message.at, { clock: true }),
      OUTSIDE[zone] && el("span.zone", OUTSIDE[zone]),
      aside && el("span.tag.aside", { title: meaning }, aside),
      el(
        "span.actions",
        source,
        iconButton("forget", t`Forget this message`, () => actions.forget(message)),
        why,
      ),
    ),
    length > 0 && body,
    !isWhole(message) && fill(rest, button(t`Show all ${number(length)} characters`, showWhole, "link")),
    message.calls.map(toolCall),
    message.attachments.map((kind) => el("span.tag", kind)),
    message.failed && el("p.remark", t`The tool failed.`),
    message.cut && el("p.remark", t`This reply was cut off before its end.`),
    message.shortened && el("p.remark", t`Too long to send whole: the model got only part of this message.`),
  );
  return Object.assign(element, { message });
}

/** Build a message of the turn under way, which the stored one replaces when the turn ends. */
export function liveElement(role, text = "") {
  const header = el("header", el("strong", ROLES[role]), role === "assistant" && el("span", t`writing…`));
  const element = el("article.message.live", { "data-role": role, "data-zone": "window" }, header, plainText({ text }));
  return Object.assign(element, { update: (sofar) => element.lastChild.replaceWith(formatted(sofar)) });
}
