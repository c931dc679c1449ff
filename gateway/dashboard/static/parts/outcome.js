// How a request ended.

import { words } from "../lib/format.js";
import { badge } from "./blocks.js";

const TONES = { ok: "good", left: "idle", refused: "warn", failed: "bad" };

export function outcome({ outcome, status }) {
  const broke = outcome !== "ok" && status === 200;
  return badge(TONES[outcome], broke ? "Broke" : outcome === "left" ? "Left" : status);
}

export const problem = ({ outcome, error }) => (outcome === "left" ? "the client left" : words(error));
