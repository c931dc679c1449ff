// The tables of backends and of their replicas.

import { h, prose, svg } from "../lib/dom.js";
import { count, duration, percent, words } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, note, table } from "./blocks.js";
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
const LONG_WAIT = 2;
const STATES = {
  healthy: ["good", "Healthy"],
  flaky: ["warn", "Some failures"],
  failing: ["bad", "Failing"],
  unused: ["idle", "No traffic"],
  busy: ["warn", "Busy"],
  silent: ["warn", "Seems stalled"],
  stalled: ["bad", "Stalled"],
  out_of_turn: ["bad", "Out of turn"],
};

export const backendTable = (backends) => table("backends", COLUMNS, backends.map(row));

export const inTrouble = ({ state }) => state !== "healthy" && state !== "busy";

/** weir sends traffic to any backend that it knows nothing against, which is less than knowing that it works. */
export function stateOf({ state, total, active, replicas }) {
  const troubled = replicas.filter(inTrouble).length;
  if (troubled > 0 && troubled < replicas.length)
    return ["warn", `${replicas.length - troubled} of ${replicas.length} in turn`];
  if (state !== "healthy") return STATES[state];
  if (!total.count && !active) return STATES.unused;
  const failed = total.failed / total.count;
  if (failed > 0.5) return STATES.failing;
  return failed > 0.05 ? STATES.flaky : STATES.healthy;
}

export const waits = ({ waiting, longest_wait: longest }) =>
  `${count(waiting)} waiting, ${waiting > 1 ? "the longest " : ""}for ${duration(longest)}`;

/** A table of the replicas, if any backend has more than one. */
export function replicaTable(backends) {
  const rows = backends.flatMap(({ name, replicas, total }) =>
    replicas.map((each) => [
      [h("a.row-link.name", { href: link("requests", { backend: name, q: each.replica }) }, each.replica), note(name)],
      badge(...STATES[each.state === "healthy" && !total.count && !each.active ? "unused" : each.state]),
      [reason(each), each.waiting > 0 && note(waits(each))],
      `${each.active} active · ${each.queued} queued`,
    ]),
  );
  const columns = [["Replica"], ["Health"], ["Why"], ["Requests", "number"]];
  return backends.some(({ replicas }) => replicas.length > 1) && table("replicas", columns, rows);
}

function row(backend) {
  const { name, type, models, total, faults } = backend;
  const [worst] = Object.entries(faults).sort((a, b) => b[1] - a[1]);
  const speed = total.streamed_tokens > 0 && total.streamed_seconds > 0.01;
  return [
    [h("a.row-link.name", { href: link("requests", { backend: name }) }, name), note(`${type} · ${models.join(", ")}`)],
    health(backend),
    h("div.spark", sparkline(backend.steps), count(total.count ?? 0)),
    [duration(total.p50), total.p95 && note(`p95 ${duration(total.p95)}`)],
    [duration(total.first_p50), speed && note(`${count(total.streamed_tokens / total.streamed_seconds)} tokens/s`)],
    [h(total.failed ? "b.bad" : "span", percent(total.failed, total.count)), worst && note(words(worst[0]))],
    [
      h(total.repaired ? "b.repair" : "span", percent(total.repaired, total.answered)),
      total.observed > 0 && note(`${percent(total.observed, total.answered)} observed`),
    ],
  ];
}

const reason = (server) => server.reason && h("p.reason", prose(`It ${server.reason}.`));

function health(backend) {
  const { active, queued, engine, replicas, longest_wait: longest } = backend;
  return [
    badge(...stateOf(backend)),
    replicas.length < 2 && reason(backend),
    longest >= LONG_WAIT && note(waits(backend)),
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
