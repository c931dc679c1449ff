// A request's attempts on one time line, after the targets that it passed over.

import { h, prose } from "../lib/dom.js";
import { counted, duration, words } from "../lib/format.js";
import { badge, bar, name, note, track } from "./blocks.js";

export const server = ({ backend, replica }) => (replica ? `${backend} at ${replica}` : backend);

export function attemptList({ attempts, passed_over: passed, ended: all, first_content: first, capture }) {
  function row(attempt, at) {
    const { profile, began, ended, cause, resumed_after: resumed } = attempt;
    const [tone, label] = stateOf(attempt);
    const content = first >= began && first <= ended ? first : began;
    const said = capture?.attempt_errors[at] ?? cause;
    return h(
      "li",
      target(attempt, profile && ` · ${profile} profile`),
      h("div", badge(tone, label)),
      track(
        content > began && bar("pale", began / all, ended / all),
        bar(tone === "good" ? "accent" : tone, content / all, ended / all),
      ),
      h("span.number", duration(ended - began)),
      resumed != null && h("p.remark", `It took over the stream after ${counted(resumed, "token")}.`),
      said && h("p.said", said),
    );
  }
  return h("ol.card.attempts", passed.map(passedOver), attempts.map(row));
}

function stateOf({ open, error }) {
  if (open) return ["accent", "in flight"];
  if (!error) return ["good", "answered"];
  return [error === "cancelled" ? "idle" : "bad", words(error)];
}

const target = (attempt, more) => h("div", h("b.name", server(attempt)), note(name(attempt.model), more));

const passedOver = (skipped) =>
  h("li.passed", target(skipped), h("div", badge("idle", "passed over")), h("p", prose(`It ${skipped.reason}.`)));
