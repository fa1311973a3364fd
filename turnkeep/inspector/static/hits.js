// Recalled passages, best first, each with a link to its source.

import { el, time } from "./dom.js";
import { sourceLink, threadHref } from "./links.js";
import { markdown } from "./markdown.js";
import { speaker } from "./message.js";
import { t } from "./words.js";

/** Show ranks, since a score means nothing outside its own recall. `hrefOf` keeps a turn's panel open across links. */
export function hitList(hits, hrefOf = threadHref) {
  const card = (hit, at) => {
    const rank = el("span.rank", at ? t`Match ${at + 1}` : t`Best match`);
    const where = hit.kind === "summary" ? { summary: 1 } : { message: hit.message_id, mark: hit.span?.join("-") };
    return el(
      "li",
      el("header", el("strong.text", speaker(hit)), time(hit.created_at), rank),
      hit.tree ? markdown(hit.tree) : el("p.text", hit.text),
      !hit.span && el("p.remark", t`Text was forgotten here, so the message is shown in place of the passage.`),
      el("footer", sourceLink(hrefOf(hit.thread_id, where), hit.title || hit.thread_id)),
    );
  };
  return el("ol.cards.hits", hits.map(card));
}
