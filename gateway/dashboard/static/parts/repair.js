// Repairs: their names, their explanations, and how often each was made.

import { h, prose } from "../lib/dom.js";
import { count, sum } from "../lib/format.js";
import { link } from "../lib/route.js";
import { bar, track } from "./blocks.js";
import { currentSpan } from "./span.js";

/** By its name, each repair's `{ of, text }`: whether it is to a "request" or a "reply", and its explanation. */
export const catalog = new Map();

export function learnRepairs(repairs) {
  for (const [name, repair] of Object.entries(repairs)) catalog.set(name, repair);
}

const explain = (name) => prose(catalog.get(name)?.text ?? "");

export function chip(name, mode = "on") {
  const title = catalog.get(name)?.text.replaceAll("`", "");
  if (mode === "on") return h("span.chip", { title }, name);
  return h("span.chip.observed", { title }, name, " · only observed");
}

/** `repairs` maps names to modes. */
export function explained(repairs) {
  const entry = ([name, mode]) => h("div", h("dt", chip(name, mode)), h("dd", explain(name)));
  return h("dl.explained", Object.entries(repairs).map(entry));
}

/** The overview's counts in one mode, gathered by repair, the most frequent first. */
export function ranked(counts, mode = "on") {
  const inMode = counts.filter((each) => each.mode === mode).sort((a, b) => b.count - a.count);
  const groups = Map.groupBy(inMode, (each) => each.name);
  const totals = [...groups].map(([name, places]) => ({ name, places, total: sum(places.map((each) => each.count)) }));
  return totals.sort((a, b) => b.total - a.total || a.name.localeCompare(b.name));
}

/** What `ranked` gave, as a list. Each count links to the requests that it counted. */
export function ranking(repairs) {
  const most = Math.max(...repairs.map((repair) => repair.places[0].count));
  const place = ({ name, mode, backend, model, count: times }) =>
    h(
      "a.place.row-link",
      { href: link("requests", { repair: name, mode, backend, model, span: currentSpan() }) },
      h("span.name", h("b", backend || "no backend"), " ", h("bdi", model)),
      track(bar(mode === "on" ? "repair" : "idle", 0, times / most)),
      h("span.number", count(times)),
    );
  const row = ({ name, places }) =>
    h("li", h("div", chip(name, places[0].mode), h("p", explain(name))), h("div.places", places.map(place)));
  return h("ul.card.ranking", repairs.map(row));
}
