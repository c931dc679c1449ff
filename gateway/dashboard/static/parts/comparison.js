// What the backend sent beside what the client got. All fields are compared as one text, so that words which a
// repair took from one field to another show as moved.

import { shared } from "../lib/diff.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { fieldList, fieldsOf } from "./reply.js";

const TOKEN = /<[^<>\s]{1,40}>|[\p{L}\p{N}_]+|\s+|[^]/gu;
const INDIVISIBLE = new Set(["id", "finish", "error"]);
const TAGS = { removed: "del", added: "ins", moved: "mark" };
const MOST_CHOICES = 16;
const CONTEXT_LINES = 4;
const CONTEXT_CHARACTERS = 300;

/** What the marks in a comparison mean. */
export function legend(compared) {
  const used = Object.entries(TAGS).filter(([, tag]) => compared.querySelector(tag));
  return used.length
    ? h(
        "span.key",
        used.map(([change, tag]) => h(tag, change)),
      )
    : h("span", "No difference");
}

export const sideBySide = (titles, left, right) =>
  h("div.card.sides", h("div.side", h("h3", titles[0]), left), h("div.side", h("h3", titles[1]), right));

export function comparison(before, after) {
  const choices = Math.max(before.length, after.length);
  const rows = Array.from({ length: Math.min(choices, MOST_CHOICES) }, (_, at) => {
    const sent = before[at] ? fieldsOf(before[at], before[at].raw_finish_reason) : [];
    const got = after[at] ? fieldsOf(after[at]) : [];
    highlight(sent, got);
    const titles = ["The backend sent", "The client got"].map((title) =>
      choices > 1 ? `${title}, choice ${at}` : title,
    );
    return sideBySide(
      titles,
      ...[sent, got].map((fields) => (fields.length ? fieldList(fields) : h("p.none", "Nothing"))),
    );
  });
  return h("div", rows, choices > MOST_CHOICES && h("p.footnote", `The first ${MOST_CHOICES} of ${choices} choices.`));
}

function highlight(sent, got) {
  const [left, right] = [tokens(sent, "removed"), tokens(got, "added")];
  for (const [x, y] of shared(...[left, right].map((side) => side.map((token) => token.key)))) {
    left[x].change = right[y].change = left[x].field.kind === right[y].field.kind ? null : "moved";
  }
  for (const [field, own] of Map.groupBy([...left, ...right], (token) => token.field)) {
    field.shown = marked(own).map(foldedText);
  }
}

function tokens(fields, change) {
  return fields.flatMap((field) => {
    const { kind, text } = field;
    if (INDIVISIBLE.has(kind)) return { field, text, key: `${kind} ${text}`, change };
    return text.match(TOKEN).map((word) => ({ field, text: word, key: word, change }));
  });
}

/** Neighbours with the same change share one element. */
function marked(pieces) {
  const runs = [];
  for (const { text, change } of pieces) {
    if (runs.at(-1)?.change === change) runs.at(-1).text += text;
    else runs.push({ text, change });
  }
  return runs.map(({ text, change }) => (change ? h(TAGS[change], text) : text));
}

/** Two texts, with the lines that only one has marked. A comma at the end of a line makes no difference. */
export function markedLines(before, after) {
  const lines = (text, change) => text.split("\n").map((line) => ({ text: `${line}\n`, change }));
  const [left, right] = [lines(before, "removed"), lines(after, "added")];
  for (const [x, y] of shared(...[left, right].map((side) => side.map(({ text }) => text.replace(",\n", "\n"))))) {
    left[x].change = right[y].change = null;
  }
  return [marked(left), marked(right)].map((runs) => (runs.length > 1 ? runs.map(foldedLines) : runs));
}

// These two hide the middle of a long unchanged run, so that every change is in sight.

function foldedLines(run) {
  const lines = typeof run === "string" ? run.split(/(?<=\n)/) : [];
  return folded(lines, CONTEXT_LINES, "lines") ?? run;
}

function foldedText(run) {
  return folded(typeof run === "string" ? [...run] : [], CONTEXT_CHARACTERS, "characters") ?? run;
}

function folded(items, context, noun) {
  if (items.length < 4 * context) return null;
  const middle = items.slice(context, -context);
  function onclick({ target }) {
    target.parentNode.focus();
    target.replaceWith(middle.join(""));
  }
  const button = h("button.unfold", { type: "button", onclick }, `Show ${count(middle.length)} unchanged ${noun}`);
  return [items.slice(0, context).join(""), button, items.slice(-context).join("")];
}
