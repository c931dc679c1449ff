// Small pieces that every view uses.

import { h, prose, svg } from "../lib/dom.js";

export const heading = (title, ...controls) => h("div.heading", h("h1", title), controls);

export const section = (title, aside, ...contents) =>
  h("section", h("div.section-head", h("h2", title), aside), contents);

export const empty = (title, advice, ...more) => h("div.card.empty", h("h3", title), h("p", prose(advice)), more);

/** A name that a user or a config chose. It wraps, so all of it can be read, and it keeps its own direction. */
export const name = (text) => h("bdi.name", text);

export const note = (...contents) => h("small.name", contents);

export const field = (label, control) => h("label.field", h("span", label), control);

/** `tone` is good, warn, bad, repair or idle. */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** A bar from `start` to `end`, both shares of its width. */
export function bar(tone, start, end) {
  const width = Math.max(100 * (end - start), 0.5);
  return svg(`rect.${tone}`, { x: `${100 * start}%`, width: `${width}%`, height: "100%", rx: 3 });
}

export const track = (...bars) => svg("svg.track", { "aria-hidden": "true" }, bars);

/** A column is `[title, classes]`. On a narrow screen each row becomes a card, with the titles as labels. */
export function table(kind, columns, rows) {
  function cell(content, index) {
    const [title, classes] = columns[index];
    return h("td", { class: classes, "data-label": title }, h("div", content));
  }
  const titles = columns.map(([title, classes]) => h("th", { class: classes, scope: "col" }, title));
  const body = rows.map((row) => h("tr", row.map(cell)));
  return h("div.card", h(`table.${kind}`, h("thead", h("tr", titles)), h("tbody", body)));
}

/** Radio buttons. An option is `[value, text]`. */
export function choice(label, options, chosen, choose) {
  function option([value, text]) {
    const radio = h("input", { type: "radio", name: label, checked: value === chosen, onchange: () => choose(value) });
    return h("label", radio, text);
  }
  return h("div.choice", { role: "radiogroup", "aria-label": label }, options.map(option));
}
