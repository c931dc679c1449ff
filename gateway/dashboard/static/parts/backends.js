// The table of backends.

import { h, svg } from "../lib/dom.js";
import { count, duration, percent, words } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, table } from "./blocks.js";
import { drawBars } from "./chart.js";

const COLUMNS = [
  ["Backend", "lead"],
  ["Health"],
  ["Attempts"],
  ["Latency", "number"],
  ["First token", "number"],
  ["Failed", "number"],
  ["Repaired", "number"],
];
const STATES = {
  healthy: ["good", "Healthy"],
  flaky: ["warn", "Some failures"],
  failing: ["bad", "Failing"],
  unused: ["idle", "No traffic"],
  starting: ["warn", "Starting"],
  unhealthy: ["bad", "Fails health checks"],
  breaker_open: ["bad", "Breaker open"],
  down: ["bad", "Cannot start"],
};

export const backendTable = (backends) => table("backends", COLUMNS, backends.map(row));

/** weir sends traffic to any backend that it knows nothing against, which is less than knowing that it works. */
export function stateOf({ state, total, active }) {
  if (state !== "healthy") return STATES[state];
  if (!total.count && !active) return STATES.unused;
  const failed = total.failed / total.count;
  return STATES[failed > 0.5 ? "failing" : failed > 0.05 ? "flaky" : "healthy"];
}

function row(backend) {
  const { name, type, models, total, faults } = backend;
  const [worst] = Object.entries(faults).sort((a, b) => b[1] - a[1]);
  const speed = total.streamed_tokens > 0 && total.streamed_seconds > 0.01;
  return [
    [h("a.row-link", { href: link("requests", { backend: name }) }, name), note(`${type} · ${models.join(", ")}`)],
    [badge(...stateOf(backend)), load(backend)],
    h("div.spark", sparkline(backend.steps), count(total.count ?? 0)),
    [duration(total.p50), total.p95 && note(`p95 ${duration(total.p95)}`)],
    [duration(total.first_p50), speed && note(`${count(total.streamed_tokens / total.streamed_seconds)} tokens/s`)],
    [h(total.failed ? "b.bad" : "span", percent(total.failed, total.count)), worst && note(words(worst[0]))],
    h(total.repaired ? "b.repair" : "span", percent(total.repaired, total.answered)),
  ];
}

const note = (text) => h("small.clip", { title: text }, text);

function load({ active, queued, engine }) {
  return [
    note(`${active} active · ${queued} queued`),
    engine && note(`batch ${engine.running} · ${engine.waiting} waiting · KV ${percent(engine.kv_usage, 1)}`),
  ];
}

function sparkline(steps) {
  const top = Math.max(1, ...steps.map((step) => step.count));
  const values = steps.map((step) => [step.count - step.failed, step.failed]);
  const bars = drawBars(values, [{ tone: "accent" }, { tone: "bad" }], (value) => (100 * value) / top);
  return svg("svg", { viewBox: `0 0 ${steps.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" }, bars);
}
