// The stretch of time that the overview and the repairs cover.

import { get } from "../lib/api.js";
import { choice } from "./blocks.js";

const SPANS = [
  ["5m", "5 minutes"],
  ["1h", "1 hour"],
  ["24h", "24 hours"],
];

let span = "5m";

export const spanInWords = () => `the last ${new Map(SPANS).get(span).replace(/^1 /, "")}`;

export const spanChoice = (update) =>
  choice("Time span", SPANS, span, (chosen) => {
    span = chosen;
    update();
  });

export async function getOverview() {
  const asked = span;
  const overview = await get("overview", { span });
  return asked === span ? overview : getOverview();
}
