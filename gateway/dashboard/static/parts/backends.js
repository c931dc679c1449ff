// The tables of backends and of their replicas.

import { h, prose, svg } from "../lib/dom.js";
import { count, duration, percent, words } from "../lib/format.js";
import { link } from "../lib/route.js";
import { server } from "./attempts.js";
import { badge, note, table } from "./blocks.js";
import { drawBars } from "./chart.js";

const BACKEND_COLUMNS = [
  ["Backend", "lead"],
  ["Health"],
  ["Attempts"],
  ["Latency", "number"],
  ["First token", "number"],
  ["Failed", "number"],
  ["Repaired", "number"],
];
const REPLICA_COLUMNS = [["Replica"], ["Health"], ["Why"], ["Requests", "number"]];
const LONG_WAIT_SECONDS = 2;
const MOST_TROUBLE_LINES = 5;
const STATES = {
  healthy: { tone: "good", label: "Healthy" },
  flaky: { tone: "warn", label: "Some failures" },
  failing: { tone: "bad", label: "Failing" },
  unused: { tone: "idle", label: "No traffic" },
  busy: { tone: "warn", label: "Busy" },
  silent: { tone: "warn", label: "Seems stalled" },
  stalled: { tone: "bad", label: "Stalled" },
  out_of_turn: { tone: "bad", label: "Out of turn" },
};

export const backendTable = (backends) => table("backends", BACKEND_COLUMNS, backends.map(backendRow));

export function replicaTable(backends) {
  const rows = backends.flatMap((backend) => backend.replicas.map((replica) => replicaRow(replica, backend)));
  return table("replicas", REPLICA_COLUMNS, rows);
}

/** A line for each server that is in trouble now. The tables can be long, and far down the page. */
export function troubleList(backends) {
  const lines = backends.flatMap((backend) => {
    const servers = hasSeveralReplicas(backend) ? backend.replicas : [backend];
    return servers.filter(inTrouble).map((each) => troubleLine(backend.name, each));
  });
  if (!lines.length) return null;
  const more = lines.length - MOST_TROUBLE_LINES;
  return h("ul.card.troubles", lines.slice(0, MOST_TROUBLE_LINES), more > 0 && h("li", `And ${more} more, below.`));
}

function troubleLine(backend, status) {
  const { replica, state, reason, waiting } = status;
  const name = h("a.name", { href: link("requests", { backend, replica }) }, server({ backend, replica }));
  const sentence = h("span", name, prose(` ${reason}.`));
  return h("li", stateBadge(STATES[state]), sentence, waiting > 0 && note(waits(status)));
}

export const hasSeveralReplicas = ({ replicas }) => replicas.length > 1;

export const inTrouble = ({ state }) => state !== "healthy" && state !== "busy";

/** weir sends traffic to any backend that it knows nothing against, which is less than knowing that it works. */
export function stateOf({ state, total, active, replicas }) {
  const troubled = replicas.filter(inTrouble).length;
  if (troubled > 0 && troubled < replicas.length) {
    return { tone: "warn", label: `${troubled} of ${replicas.length} in trouble` };
  }
  if (state !== "healthy") return STATES[state];
  if (!total.count && !active) return STATES.unused;
  const failedShare = total.failed / total.count;
  if (failedShare > 0.5) return STATES.failing;
  if (failedShare > 0.05) return STATES.flaky;
  return STATES.healthy;
}

export function waits({ waiting, longest_wait: longest }) {
  if (waiting === 1) return `1 waiting, for ${duration(longest)}`;
  return `${count(waiting)} waiting, the longest for ${duration(longest)}`;
}

const stateBadge = ({ tone, label }) => badge(tone, label);
const why = ({ reason }) => reason && h("p.reason", prose(`It ${reason}.`));
const load = ({ active, queued }) => `${active} active · ${queued} queued`;
const toRequests = (text, query) => h("a.row-link.name", { href: link("requests", query) }, text);

function replicaRow(replica, backend) {
  const isUnused = replica.state === "healthy" && !backend.total.count && !replica.active;
  return [
    [toRequests(replica.replica, { backend: backend.name, replica: replica.replica }), note(backend.name)],
    stateBadge(isUnused ? STATES.unused : STATES[replica.state]),
    [why(replica), replica.waiting > 0 && note(waits(replica))],
    load(replica),
  ];
}

function backendRow(backend) {
  const { name, type, models, total } = backend;
  return [
    [toRequests(name, { backend: name }), note(`${type} · ${models.join(", ")}`)],
    health(backend),
    h("div.spark", sparkline(backend.steps), count(total.count)),
    [duration(total.p50), total.p95 && note(`p95 ${duration(total.p95)}`)],
    [duration(total.first_p50), speed(total)],
    failures(backend),
    repairs(total),
  ];
}

function health(backend) {
  const { engine } = backend;
  return [
    stateBadge(stateOf(backend)),
    !hasSeveralReplicas(backend) && why(backend),
    backend.longest_wait >= LONG_WAIT_SECONDS && note(waits(backend)),
    note(load(backend)),
    engine && note(`batch ${engine.running} · ${engine.waiting} waiting · KV ${percent(engine.kv_usage, 1)}`),
  ];
}

function speed({ streamed_tokens: tokens, streamed_seconds: seconds }) {
  return tokens > 0 && seconds > 0.01 && note(`${count(tokens / seconds)} tokens/s`);
}

function failures({ total, faults }) {
  const [commonest] = Object.keys(faults).sort((a, b) => faults[b] - faults[a]);
  return [h(total.failed ? "b.bad" : "span", percent(total.failed, total.count)), commonest && note(words(commonest))];
}

function repairs({ repaired, observed, answered }) {
  return [
    h(repaired ? "b.repair" : "span", percent(repaired, answered)),
    observed > 0 && note(`${percent(observed, answered)} observed`),
  ];
}

function sparkline(steps) {
  const top = Math.max(1, ...steps.map((step) => step.count));
  const values = steps.map((step) => [step.count - step.failed, step.failed]);
  const bars = drawBars(values, [{ tone: "accent" }, { tone: "bad" }], top);
  return svg("svg", { viewBox: `0 0 ${steps.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" }, bars);
}
