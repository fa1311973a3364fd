// Recalled passages, each with its score and a link to its source.

import { el, time } from "./dom.js";
import { sourceLink, threadHref } from "./links.js";
import { speaker } from "./message.js";

/** `hrefOf` lets a turn's panel keep itself open across its links. */
export function hitList(hits, hrefOf = threadHref) {
  const best = Math.max(...hits.map((hit) => hit.score));
  const card = (hit) => {
    const share = el("i");
    share.style.width = `${best > 0 ? Math.max((100 * hit.score) / best, 0) : 0}%`;
    const title = "Scores compare only within one recall";
    const score = el(
      "span.score",
      { title },
      el("span.unseen", "Score "),
      el("span.meter", share),
      hit.score.toFixed(2),
    );
    const where = hit.kind === "summary" ? { summary: 1 } : { message: hit.message_id, mark: hit.span.join("-") };
    return el(
      "li",
      el("header", el("strong.text", speaker(hit)), time(hit.created_at), score),
      el("p.text", hit.text),
      el("footer", sourceLink(hrefOf(hit.thread_id, where), hit.title || hit.thread_id)),
    );
  };
  return el("ol.cards.hits", hits.map(card));
}
