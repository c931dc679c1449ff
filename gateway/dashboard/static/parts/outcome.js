// How a request ended, or what it waits for.

import { words } from "../lib/format.js";
import { badge } from "./blocks.js";

const TONES = { open: "accent", ok: "good", left: "idle", refused: "warn", failed: "bad" };

const WAITS = {
  queue: "a place in the backend's queue",
  engine: "the backend to be ready",
  first_output: "the backend's first output",
  next_output: "the next token",
  client: "the client to read",
  retry: "its next attempt",
};

export const outcome = (request) => badge(TONES[request.outcome], label(request));

function label({ outcome, status, error }) {
  if (outcome === "open") return "In flight";
  if (outcome === "left") return "Left";
  if (error === "cancelled_by_admin") return "Cancelled";
  if (outcome !== "ok" && status === 200) return "Broke"; // A stream's status leaves before it fails.
  return status;
}

export const problem = ({ outcome, error }) => (outcome === "left" ? "the client left" : words(error));

export function waitsFor({ waits_for: wait, attempts, model }) {
  if (wait) return WAITS[wait];
  if (attempts.length) return WAITS.client;
  return model ? "weir's checks or its cache" : "the client's body, or room for it";
}
