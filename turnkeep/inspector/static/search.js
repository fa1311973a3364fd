// Searching the messages and facts of a space.

import { post } from "./api.js";
import { button, el, empty, icon, load, rememberScroll, timezone } from "./dom.js";
import { forgetText } from "./forget.js";
import { hitList } from "./hits.js";
import { factList } from "./facts.js";
import { space } from "./links.js";
import { countedAll, t } from "./words.js";

let query = "";

addEventListener("forgot", () => (query = "")); // it may be the very thing that was forgotten

export function searchView(_, header) {
  const results = el("div.results");
  const attributes = {
    type: "search",
    placeholder: t`A word, a question, or “last week”`,
    "aria-label": t`Search memory`,
  };
  const input = el("input", { ...attributes, autocomplete: "off", "data-first": true });
  let timer;

  function search() {
    clearTimeout(timer);
    query = input.value.trim();
    return load(results, () => found(query));
  }

  function searchSoon(event) {
    clearTimeout(timer);
    if (!event.isComposing) timer = setTimeout(search, 200);
  }

  input.value = query;
  input.addEventListener("input", searchSoon);
  input.addEventListener("compositionend", searchSoon);
  const onsubmit = (event) => (event.preventDefault(), search());
  const form = el("form.search", { role: "search", onsubmit }, icon("search"), input);
  const scroller = el("div.scroller", el("div.column", form, results));
  search().then(rememberScroll(scroller, () => "search"));
  const page = el("div.page", header(el("div.title", el("h1", t`Search`))), scroller);
  return Object.assign(page, { leave: () => clearTimeout(timer) });
}

async function found(text) {
  if (!text)
    return empty(
      t`Search past messages`,
      el("p", t`It finds your words anywhere in a message, and then what else a turn would recall. Private threads are left out.`),
    );
  const { hits, similar, facts } = await post("search", { query: text, space: space.name, timezone });
  const guesses =
    similar.length > 0 && el("details.similar", el("summary", t`Passages that may be related`), hitList(similar));
  if (!hits.length && !facts.length) return [empty(t`Nothing found`, el("p", t`Try other words, or fewer.`)), guesses];
  return [
    el(
      "div.heading",
      el("p.hint", { role: "status" }, countedAll({ facts: facts.length, passages: hits.length })),
      button(t`Forget this text…`, () => forgetText(text)),
    ),
    facts.length > 0 && factList(facts),
    hitList(hits),
    guesses,
  ];
}
