// What the backend sent beside what the client got. All fields are compared as one text, so that words which a
// repair took from one field to another show as moved.
//
// A text is cut into pieces, each `{ text, key, change }`. Two pieces are the same if their keys are.

import { shared } from "../lib/diff.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { fieldList, fieldsOf } from "./reply.js";

/** A tag, a word, a run of spaces, or any one character. */
const TOKEN = /<[^<>\s]{1,40}>|[\p{L}\p{N}_]+|\s+|[^]/gu;
const INDIVISIBLE = new Set(["id", "finish", "error"]);
const TAGS = { removed: "del", added: "ins", moved: "mark" };
const MOST_CHOICES = 16;
const BY_LINES = { noun: "lines", context: 4, split: (text) => text.split(/(?<=\n)/) };
const BY_CHARACTERS = { noun: "characters", context: 300, split: (text) => [...text] };

/** What the marks in a comparison mean. */
export function legend(compared) {
  const used = Object.entries(TAGS).filter(([, tag]) => compared.querySelector(tag));
  if (!used.length) return h("span", "No difference");
  const samples = used.map(([change, tag]) => h(tag, change));
  return h("span.key", samples);
}

export function sideBySide([leftTitle, rightTitle], left, right) {
  return h("div.card.sides", h("div.side", h("h3", leftTitle), left), h("div.side", h("h3", rightTitle), right));
}

/** `before` and `after` are lists of choices. */
export function comparison(before, after) {
  const choices = Math.max(before.length, after.length);
  const rows = [];
  for (let index = 0; index < Math.min(choices, MOST_CHOICES); index++) {
    rows.push(compareChoice(before[index], after[index], choices > 1 ? `, choice ${index}` : ""));
  }
  return h("div", rows, choices > MOST_CHOICES && h("p.footnote", `The first ${MOST_CHOICES} of ${choices} choices.`));
}

function compareChoice(before, after, which) {
  const sent = before ? fieldsOf(before, before.raw_finish_reason) : [];
  const got = after ? fieldsOf(after) : [];
  highlight(sent, got);
  const side = (fields) => (fields.length ? fieldList(fields) : h("p.none", "Nothing"));
  return sideBySide([`The backend sent${which}`, `The client got${which}`], side(sent), side(got));
}

/** Gives each field its `shown`: its text with the changes marked. */
function highlight(sent, got) {
  const left = sent.flatMap((field) => tokensOf(field, "removed"));
  const right = got.flatMap((field) => tokensOf(field, "added"));
  for (const [old, current] of samePieces(left, right)) {
    const change = old.field.kind === current.field.kind ? null : "moved";
    old.change = change;
    current.change = change;
  }
  for (const [field, tokens] of Map.groupBy([...left, ...right], (token) => token.field)) {
    field.shown = marked(tokens, BY_CHARACTERS);
  }
}

function tokensOf(field, change) {
  const { kind, text } = field;
  if (INDIVISIBLE.has(kind)) return [{ field, text, key: `${kind} ${text}`, change }];
  return text.match(TOKEN).map((token) => ({ field, text: token, key: token, change }));
}

/** Two texts, with the lines that only one has marked. */
export function markedLines(before, after) {
  if (before === after) return [before, after];
  const left = linesOf(before, "removed");
  const right = linesOf(after, "added");
  for (const pair of samePieces(left, right)) {
    for (const line of pair) line.change = null;
  }
  return [marked(left, BY_LINES), marked(right, BY_LINES)];
}

/** A comma at the end of a line makes no difference. */
function linesOf(text, change) {
  return text.split("\n").map((line) => ({ text: `${line}\n`, key: line.replace(/,$/, ""), change }));
}

function samePieces(left, right) {
  const keysOf = (pieces) => pieces.map((piece) => piece.key);
  return shared(keysOf(left), keysOf(right)).map(([x, y]) => [left[x], right[y]]);
}

/** Neighbours with the same change share one element. */
function marked(pieces, folding) {
  const runs = [];
  for (const { text, change } of pieces) {
    if (runs.at(-1)?.change === change) runs.at(-1).text += text;
    else runs.push({ text, change });
  }
  return runs.map(({ text, change }) => (change ? h(TAGS[change], text) : folded(text, folding)));
}

/** Hides the middle of a long unchanged text, so that every change is in sight. */
function folded(text, { noun, context, split }) {
  const items = split(text);
  if (items.length < 4 * context) return text;
  const middle = items.slice(context, -context);
  function onclick({ target }) {
    target.parentNode.focus();
    target.replaceWith(middle.join(""));
  }
  const button = h("button.unfold", { type: "button", onclick }, `Show ${count(middle.length)} unchanged ${noun}`);
  return [items.slice(0, context).join(""), button, items.slice(-context).join("")];
}
