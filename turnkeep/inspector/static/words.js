// The page's own words, in the browser's language: Chinese, or else English.

import CHINESE from "./chinese.js";
import CHINESE_ERRORS from "./chinese_errors.js";

const isChinese = /^zh\b/i.test(navigator.language);

export const language = isChinese ? "zh-Hans" : "en";

/** Translate a template, as in t`Show all ${size} characters`. If a value is an element, the result is a list. */
export function t(pieces, ...values) {
  const translated = isChinese && CHINESE[pieces.join("{}")]?.split("{}");
  const parts = (translated || pieces).flatMap((piece, at) => [piece, values[at] ?? ""]);
  return values.some((value) => value instanceof Node) ? parts : parts.join("");
}

/** Translate an error from the server. One that has no translation stays in English. */
export function translatedError(message) {
  for (const [english, chinese] of isChinese ? Object.entries(CHINESE_ERRORS) : []) {
    const pieces = english.split("{}").map((piece) => piece.replace(/\W/g, "\\$&"));
    const values = message.match(`^${pieces.join("(.*)")}$`)?.slice(1);
    if (values) return chinese.replaceAll("{}", () => values.shift());
  }
  return message;
}

export const number = (value) => value.toLocaleString("en");

const UNITS = {
  messages: [t`1 message`, (size) => t`${size} messages`],
  earlier: [t`1 earlier message`, (size) => t`${size} earlier messages`],
  facts: [t`1 fact`, (size) => t`${size} facts`],
  preferences: [t`1 preference`, (size) => t`${size} preferences`],
  summaries: [t`1 summary`, (size) => t`${size} summaries`],
  threads: [t`1 thread`, (size) => t`${size} threads`],
  titles: [t`1 title`, (size) => t`${size} titles`],
  passages: [t`1 passage`, (size) => t`${size} passages`],
  rounds: [t`1 tool round`, (size) => t`${size} tool rounds`],
};

export const counted = (size, unit) => (size === 1 ? UNITS[unit][0] : UNITS[unit][1](number(size)));

/** Word counts such as `{facts: 1, messages: 2}` as "1 fact and 2 messages". */
export function countedAll(counts) {
  const units = Object.keys(counts).filter((unit) => counts[unit] && UNITS[unit]);
  const list = new Intl.ListFormat(language).format(units.map((unit) => counted(counts[unit], unit)));
  return list.replace(/和(?=\d)/, "和 "); // as in the other labels, a number has a space on each side
}
