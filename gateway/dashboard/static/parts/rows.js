// Requests as the rows of a table.

import { h } from "../lib/dom.js";
import { clock, count, duration } from "../lib/format.js";
import { link } from "../lib/route.js";
import { server } from "./attempts.js";
import { name, note, table } from "./blocks.js";
import { outcome, problem, waitsFor } from "./outcome.js";
import { chip } from "./repair.js";

const ENDED = [
  ["Ended"],
  ["Status"],
  ["Model and id"],
  ["Backend"],
  ["Repairs"],
  ["Tokens", "number"],
  ["Took", "number"],
];
const IN_FLIGHT = [["Age"], ["Model and id"], ["Backend"], ["Waits for"], ["Key and user"]];
const LONG = 30;

export const endedTable = (requests) => table("requests", ENDED, requests.map(endedRow));
export const inFlightTable = (requests) => table("flying", IN_FLIGHT, requests.map(inFlightRow));

const opener = ({ number }, text) => h("a.row-link", { href: link(`requests/${number}`) }, text);
const subject = ({ model, path, id }) => [name(model ?? path), h("small.name.id", id)];

function endedRow(request) {
  const { at, attempts, repairs, cache, prompt_tokens: prompt } = request;
  return [
    opener(request, clock(at)),
    outcome(request),
    subject(request),
    [cache === "hit" ? "cache" : trail(attempts), request.outcome !== "ok" && note(problem(request))],
    h(
      "div.chips",
      Object.entries(repairs).map(([repair, mode]) => chip(repair, mode)),
    ),
    prompt == null ? "–" : `${count(prompt)} → ${count(request.completion_tokens)}`,
    duration(request.ended),
  ];
}

function inFlightRow(request) {
  const { ended: age, attempts, key, user } = request;
  return [
    opener(request, h(age > LONG ? "b.warn" : "b", duration(age))),
    subject(request),
    trail(attempts),
    waitsFor(request),
    [key ? name(key) : "–", user && note(name(user))],
  ];
}

/** The servers in the order that they were tried. A run of failures on one counts once. */
function trail(attempts) {
  if (!attempts.length) return "–";
  const failsAgain = (attempt, next) => next?.error && server(next) === server(attempt);
  const stops = attempts.filter((attempt, at) => !failsAgain(attempt, attempts[at + 1]));
  const hasFailed = ({ error }) => error && error !== "cancelled";
  return stops.map((attempt, at) => [at > 0 && " → ", h(hasFailed(attempt) ? "s.stop" : "span.stop", server(attempt))]);
}
