// Builds the elements of a reply from the tree that the server parsed. Only what is listed here can be made.

import { el } from "./dom.js";
import { t } from "./words.js";

const PLAIN = "p ul li blockquote strong em s code mark br hr thead tbody tr".split(" ");

const cell =
  (tag) =>
  (children, { style = "" }) =>
    el(tag, { "data-align": style.split(":")[1] }, children);

function link(children, { href }) {
  if (!/^https?:/i.test(href)) return children;
  return el("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

const BUILDERS = {
  ...Object.fromEntries(PLAIN.map((tag) => [tag, (children) => el(tag, children)])),
  // A reply's headings rank below the page's own.
  ...Object.fromEntries([3, 4, 5, 6, 6, 6].map((rank, at) => [`h${at + 1}`, (children) => el(`h${rank}`, children)])),
  a: link,
  img: (children, { src }) => el("span.tag", { title: src }, t`Image`, " ", children), // named, never loaded
  ol: (children, { start }) => el("ol", { start }, children),
  pre: (children) => el("pre.wide", el("code", children)),
  table: (children) => el("div.wide", el("table", children)),
  td: cell("td"),
  th: cell("th"),
};

function build(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, children] = node;
  return BUILDERS[tag]?.(children.map(build), attributes) ?? children.map(build);
}

export const markdown = (tree) => el("div.text.markdown", tree.map(build));
