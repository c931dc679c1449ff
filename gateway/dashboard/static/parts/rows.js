// Requests as the rows of a table.

import { h } from "../lib/dom.js";
import { count, duration, moment, NONE } from "../lib/format.js";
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
const USUAL_ROUTE = "/v1/chat/completions";
const OLD_AFTER_SECONDS = 30;

export const endedTable = (requests) => table("requests", ENDED, requests.map(endedRow));
export const inFlightTable = (requests) => table("flying", IN_FLIGHT, requests.map(inFlightRow));

const opener = ({ number }, text) => h("a.row-link", { href: link(`requests/${number}`) }, text);

function subject({ model, path, id }) {
  const route = model && path !== USUAL_ROUTE && h("span.route", " ", name(path));
  return [name(model ?? path), route, h("small.name.id", id)];
}

function endedRow(request) {
  const { at, attempts, repairs, cache, prompt_tokens: prompt } = request;
  const chips = Object.entries(repairs).map(([repair, mode]) => chip(repair, mode));
  return [
    opener(request, moment(at)),
    outcome(request),
    subject(request),
    [cache === "hit" ? "cache" : trail(attempts), request.outcome !== "ok" && note(problem(request))],
    h("div.chips", chips),
    prompt == null ? NONE : `${count(prompt)} → ${count(request.completion_tokens)}`,
    duration(request.ended),
  ];
}

function inFlightRow(request) {
  const { ended: age, attempts, key, user } = request;
  return [
    opener(request, h(age > OLD_AFTER_SECONDS ? "b.warn" : "b", duration(age))),
    subject(request),
    trail(attempts),
    waitsFor(request),
    [key ? name(key) : NONE, user && note("user ", name(user))],
  ];
}

/** The servers in the order that they were tried. A run of failures on one counts once. */
function trail(attempts) {
  if (!attempts.length) return NONE;
  const failsAgain = (attempt, next) => next?.error && server(next) === server(attempt);
  const shown = attempts.filter((attempt, index) => !failsAgain(attempt, attempts[index + 1]));
  return shown.map((attempt, index) => [index > 0 && " → ", struckIfFailed(attempt)]);
}

function struckIfFailed(attempt) {
  const hasFailed = attempt.error && attempt.error !== "cancelled";
  return h(hasFailed ? "s.tried" : "span.tried", server(attempt));
}
