// Searching memory with the recall that a turn uses.

import { call } from "./api.js";
import { button, counted, el, empty, icon, load } from "./dom.js";
import { forgetText } from "./forget.js";
import { hitList } from "./hits.js";
import { factList } from "./facts.js";

let query = "";

export function searchView(_, header) {
  const results = el("div.results");
  const attributes = {
    type: "search",
    placeholder: "A word, a question, or “last week”",
    "aria-label": "Search memory",
  };
  const input = el("input", { ...attributes, autocomplete: "off", "data-first": true });
  let timer;

  function search() {
    clearTimeout(timer);
    query = input.value.trim();
    load(results, () => found(query));
  }

  function searchSoon(event) {
    clearTimeout(timer);
    if (!event.isComposing) timer = setTimeout(search, 200);
  }

  input.value = query;
  input.addEventListener("input", searchSoon);
  input.addEventListener("compositionend", searchSoon);
  search();
  const onsubmit = (event) => (event.preventDefault(), search());
  const form = el("form.search", { role: "search", onsubmit }, icon("search"), input);
  return el(
    "div.page",
    header(el("div.title", el("h1", "Search"))),
    el("div.scroller", el("div.column", form, results)),
  );
}

async function found(text) {
  if (!text)
    return empty("Search every thread", el("p", "Passages are found and scored by the same recall that a turn uses."));
  const { hits, facts } = await call("search", { query: text });
  if (!hits.length && !facts.length) return empty("Nothing found", el("p", "Try other words, or fewer."));
  const counts = [facts.length && counted(facts.length, "fact"), hits.length && counted(hits.length, "passage")];
  return [
    el(
      "div.heading",
      el("p.hint", { role: "status" }, counts.filter(Boolean).join(" and ")),
      button("Forget this text…", () => forgetText(text)),
    ),
    facts.length > 0 && factList(facts),
    hitList(hits),
  ];
}
