// The stretch of time that the overview, the repairs and the usage cover.

import { get } from "../lib/api.js";
import { choice } from "./blocks.js";

const SPANS = new Map([
  ["5m", "5 minutes"],
  ["1h", "1 hour"],
  ["24h", "24 hours"],
]);

let span = "5m";

export const currentSpan = () => span;

export function spanInWords(which = span) {
  if (which === "1h") return "the last hour";
  return `the last ${SPANS.get(which) ?? which}`;
}

export const spanChoice = (update) =>
  choice("Time span", [...SPANS], span, (chosen) => {
    span = chosen;
    update();
  });

/** The data at `path`, for the span that is chosen by the time that it arrives. */
export async function getForSpan(path) {
  const asked = span;
  const data = await get(path, { span });
  return asked === span ? data : getForSpan(path);
}
