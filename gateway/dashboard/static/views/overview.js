import { h, patch } from "../lib/dom.js";
import { count, duration, money, sum } from "../lib/format.js";
import { backendTable } from "../parts/backends.js";
import { empty, heading, section } from "../parts/blocks.js";
import { chart } from "../parts/chart.js";
import { findings } from "../parts/findings.js";
import { ranked, ranking } from "../parts/repair.js";
import { getOverview, spanChoice, spanInWords } from "../parts/span.js";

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
  const [top, plots, rest] = [
    h("div"),
    h(
      "div.thirds",
      { hidden: true },
      charts.map((each) => each.node),
    ),
    h("div"),
  ];

  async function refresh() {
    const data = await getOverview();
    const repairs = ranked(data.repairs);
    plots.hidden = !requestsIn(data.total);
    charts.forEach((each) => each.show(data));
    patch(
      top,
      !data.store_up && h("p.notice.bad", "Redis is not answering, so limits and the cache are not shared."),
      plots.hidden ? noTraffic() : h("div.thirds", findings(data)),
    );
    patch(
      rest,
      section("Backends", h("span", `${count(data.open_requests)} in progress`), backendTable(data.backends)),
      repairs.length > 0 &&
        section(
          "Commonest repairs",
          h("a", { href: "#/repairs" }, "All repairs"),
          ranking(repairs.slice(0, TOP_REPAIRS)),
        ),
    );
  }

  return { title: "Overview", node: h("div", heading("Overview", spanChoice(update)), top, plots, rest), refresh };
}

const noTraffic = () =>
  empty(
    `No requests in ${spanInWords()}`,
    "Point a client's `base_url` at weir, and its traffic, latency and repairs will show here.",
    h("a.button.primary", { href: "#/playground" }, "Send one from the playground"),
  );
