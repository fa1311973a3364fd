// A reply's Markdown is styled but not rendered: every character stays, and nothing becomes a link or an image.

import { el } from "./dom.js";

const FENCE = /^ {0,8}```[^`\n]*\n[^]*?(?:^ {0,8}``` *$\n?|(?![^]))/;
const HEADING = /^#{1,6} .+/;
const CODE = /`[^`\n]{1,300}`/;
const BOLD = /\*\*[^\s*][^*\n]{0,300}\*\*/;
const MARKUP = new RegExp(`(${[FENCE, HEADING, CODE, BOLD].map((each) => each.source).join("|")})`, "m");

const faint = (marker) => el("span.marker", marker);

function styled(piece) {
  if (FENCE.test(piece))
    return el(
      "code.fence",
      piece.split(/(^ *```.*)/m).map((part, at) => (at % 2 ? faint(part) : part)),
    );
  if (piece[0] === "#") return el("strong", faint(piece.slice(0, piece.indexOf(" "))), piece.slice(piece.indexOf(" ")));
  const [tag, marker] = piece[0] === "`" ? ["code", "`"] : ["strong", "**"];
  return el(tag, faint(marker), piece.slice(marker.length, -marker.length), faint(marker));
}

/** The bound keeps a huge message from becoming a huge number of elements. */
export const withMarkdown = (text) =>
  text.length > 50_000 ? text : text.split(MARKUP).map((piece, at) => (at % 2 ? styled(piece) : piece));
