// A request's attempts on one time line.

import { h } from "../lib/dom.js";
import { duration, words } from "../lib/format.js";
import { badge, bar, track } from "./blocks.js";

export function attemptList({ attempts, ended: all, first_content: first, capture }) {
  const row = ({ backend, model, profile, began, ended, error, cause }, at) => {
    const tone = !error ? "accent" : error === "cancelled" ? "idle" : "bad";
    const content = first >= began && first <= ended ? first : began;
    const said = capture?.attempt_errors[at] ?? cause;
    return h(
      "li",
      h("div", h("b.clip", backend), h("small.clip", h("bdi", model), profile && ` · ${profile} profile`)),
      h("div", badge(error ? tone : "good", error ? words(error) : "answered")),
      track(content > began && bar("pale", began / all, ended / all), bar(tone, content / all, ended / all)),
      h("span.number", duration(ended - began)),
      said && h("p.said", said),
    );
  };
  return h("ol.card.attempts", attempts.map(row));
}
