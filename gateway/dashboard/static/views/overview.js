import { h, patch } from "../lib/dom.js";
import { count, duration, money, sum } from "../lib/format.js";
import { backendTable, hasSeveralReplicas, replicaTable, troubleList } from "../parts/backends.js";
import { heading, section } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { findings } from "../parts/findings.js";
import { ranked, ranking } from "../parts/repair.js";
import { getForSpan, spanChoice, spanInWords } from "../parts/span.js";
import { welcome } from "../parts/welcome.js";

const TOP_REPAIRS = 4;
const requestsIn = (step) => sum([step.ok, step.repaired, step.refused, step.left, step.failed]);
const counter = (name, tone, ...fields) => ({ name, tone, value: (step) => sum(fields.map((field) => step[field])) });

const CHARTS = [
  {
    title: "Traffic",
    format: count,
    headline: (step) => [count(requestsIn(step)), requestsIn(step) === 1 ? "request" : "requests"],
    series: [
      counter("Clean", "accent", "ok"),
      counter("Repaired", "repair", "repaired"),
      counter("4xx", "idle", "refused", "left"),
      counter("Failed", "bad", "failed"),
    ],
  },
  {
    title: "Latency",
    format: duration,
    lines: true,
    headline: (step) => [duration(step.p50), "median"],
    series: [
      { name: "p95", tone: "warn", value: (step) => step.p95 },
      { name: "Median", tone: "accent", value: (step) => step.p50 },
      { name: "First token", tone: "idle", value: (step) => step.first_p50 },
    ],
  },
  {
    title: "Tokens",
    format: count,
    headline: (step) => [
      count(sum([step.prompt_tokens, step.completion_tokens])),
      step.cost ? `tokens, costing ${money(step.cost)}` : "tokens",
    ],
    series: [counter("Output", "accent", "completion_tokens"), counter("Input", "pale", "prompt_tokens")],
  },
];

export function overview(route, update) {
  const charts = CHARTS.map(chart);
  const chartNodes = charts.map((each) => each.node);
  const plots = h("div.thirds", { hidden: true }, chartNodes);
  const top = h("div");
  const tables = h("div");
  const firstSteps = welcome();

  async function refresh() {
    const data = await getForSpan("overview");
    const hasTraffic = requestsIn(data.total) > 0;
    plots.hidden = !hasTraffic;
    for (const each of charts) each.show(data);
    patch(
      top,
      !data.store_up && h("p.notice.bad", "Redis is not answering, so limits and the cache are not shared."),
      troubleList(data.backends),
      hasTraffic && h("div.thirds", findings(data)),
    );
    patch(tables, sections(data));
    if (hasTraffic || data.open_requests) firstSteps.hide();
    else firstSteps.show(`No requests in ${spanInWords()}`);
  }

  const node = h("div", heading("Overview", spanChoice(update)), top, firstSteps.node, plots, tables);
  return { title: "Overview", node, refresh };
}

function sections({ backends, repairs, open_requests: open }) {
  const commonest = ranked(repairs).slice(0, TOP_REPAIRS);
  const inFlight = h("a", { href: "#/requests" }, `${count(open)} in flight`);
  const allRepairs = h("a", { href: "#/repairs" }, "All repairs");
  return [
    section("Backends", inFlight, backendTable(backends)),
    backends.some(hasSeveralReplicas) && section("Replicas", null, replicaTable(backends)),
    commonest.length > 0 && section("Commonest repairs", allRepairs, ranking(commonest)),
  ];
}
