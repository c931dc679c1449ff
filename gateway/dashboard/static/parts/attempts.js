// A request's attempts on one time line, after the targets that it passed over.

import { h, prose } from "../lib/dom.js";
import { counted, duration, words } from "../lib/format.js";
import { badge, bar, name, note, track } from "./blocks.js";

export const server = ({ backend, replica }) => (replica ? `${backend} at ${replica}` : backend);

export function attemptList(request) {
  const rows = request.attempts.map((attempt, index) => {
    const failure = request.capture?.attempt_errors[index] ?? attempt.cause;
    return attemptRow(attempt, failure, request);
  });
  return h("ol.card.attempts", request.passed_over.map(passedOverRow), rows);
}

function attemptRow(attempt, failure, request) {
  const { profile, began, ended, resumed_after: resumedAfter } = attempt;
  const [tone, label] = stateOf(attempt);
  return h(
    "li",
    target(attempt, profile && ` · ${profile} profile`),
    h("div", badge(tone, label)),
    timeBar(attempt, request, tone === "good" ? "accent" : tone),
    h("span.number", duration(ended - began)),
    resumedAfter != null && h("p.remark", `It took over the stream after ${counted(resumedAfter, "token")}.`),
    failure && h("p.said", failure),
  );
}

/** The attempt's part of the request's time. It is pale until the first content. */
function timeBar({ began, ended, open }, { first_content: firstContent, ended: all }, tone) {
  if (open && !firstContent) return track(bar("pale", began / all, ended / all));
  const gaveFirstContent = firstContent > began && firstContent <= ended;
  if (!gaveFirstContent) return track(bar(tone, began / all, ended / all));
  return track(bar("pale", began / all, ended / all), bar(tone, firstContent / all, ended / all));
}

function stateOf({ open, error }) {
  if (open) return ["accent", "in flight"];
  if (!error) return ["good", "answered"];
  return [error === "cancelled" ? "idle" : "bad", words(error)];
}

const target = (attempt, more) => h("div", h("b.name", server(attempt)), note(name(attempt.model), more));

const passedOverRow = (skipped) =>
  h("li.passed", target(skipped), h("div", badge("idle", "passed over")), h("p", prose(`It ${skipped.reason}.`)));
