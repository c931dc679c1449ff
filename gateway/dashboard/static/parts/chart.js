// A chart over time, of stacked bars or of lines. The pointer or the arrow keys read one step out in its legend.
// In its drawing a step is 1 wide, and `values` holds each step's list of the series' values.

import { h, patch, svg } from "../lib/dom.js";
import { clock, sum } from "../lib/format.js";

const HEIGHT = 100;
const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** A series is `{ name, tone, value }`. `value` and `headline` take a step, or the total of all steps. */
export function chart({ title, series, format, headline, lines = false }) {
  const head = h("div.chart-head");
  const legend = h("ul.legend");
  const listeners = { onpointermove, onkeydown, onpointerleave: stopPointing, onblur: stopPointing };
  const plot = h("div.plot", { tabindex: 0, role: "slider", "aria-label": `${title} over time`, ...listeners });
  let data = null;
  let pointed = null; // The index of a step.

  function show(overview) {
    data = overview;
    drawPlot();
    drawReading();
  }

  function pointAt(index) {
    pointed = Math.min(Math.max(index, 0), data.steps.length - 1);
    show(data);
  }

  function stopPointing() {
    pointed = null;
    show(data);
  }

  function onpointermove({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    pointAt(Math.floor(((clientX - left) / width) * data.steps.length));
  }

  function onkeydown(event) {
    if (!(event.key in MOVES)) return;
    event.preventDefault();
    pointAt((pointed ?? data.steps.length) + MOVES[event.key]);
  }

  function timeOf(index) {
    const stepsAgo = data.steps.length - 1 - index;
    return clock(data.last_step_at - stepsAgo * data.step);
  }

  function drawPlot() {
    const width = data.steps.length;
    const values = data.steps.map((step) => series.map(({ value }) => value(step)));
    const heights = lines ? values.flat() : values.map(sum);
    const top = roundedUp(Math.max(...heights));
    const scale = lines ? format(top) : `${format(top)} per ${stepInWords(data.step)}`;
    const drawing = svg(
      "svg",
      { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none" },
      svg("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}h${width}`).join("") }),
      pointed !== null && svg("rect.cursor", { x: pointed, width: 1, height: HEIGHT }),
      lines ? drawLines(values, series, top) : drawBars(values, series, top),
    );
    const times = h("div.times", h("span", timeOf(0).slice(0, "hh:mm".length)), h("span", "now"));
    patch(plot, h("span.top", top > 0 && scale), drawing, times);
  }

  /** The figures of the step that is pointed at, or else of the whole span. */
  function drawReading() {
    const step = pointed === null ? data.total : data.steps[pointed];
    const [figure, unit] = headline(step);
    const reading = h("p", h("b", figure), " ", unit, pointed !== null && ` at ${timeOf(pointed)}`);
    const entries = series.map(({ name, tone, value }) => h(`li.${tone}`, `${name} `, h("b", format(value(step)))));
    plot.ariaValueMax = data.steps.length - 1;
    plot.ariaValueNow = pointed ?? data.steps.length - 1;
    plot.ariaValueText = [reading, ...entries].map((each) => each.textContent).join(", ");
    patch(head, h("h2", title), reading);
    patch(legend, entries);
  }

  return { node: h("section.card.chart", head, plot, legend), show };
}

const stepInWords = (seconds) => (seconds < 60 ? `${seconds} s` : `${seconds / 60} min`);

function roundedUp(value) {
  if (value === 0) return 0;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * power >= value);
}

const scaled = (value, top) => (top ? (HEIGHT * value) / top : 0);

export function drawBars(values, series, top) {
  return series.map(({ tone }, layer) => {
    let path = "";
    for (const [x, stack] of values.entries()) {
      const floor = scaled(sum(stack.slice(0, layer)), top);
      const height = scaled(stack[layer], top);
      if (height) path += `M${x + 0.14} ${HEIGHT - floor}v${-height}h0.72v${height}z`;
    }
    return svg(`path.bars.${tone}`, { d: path });
  });
}

/** A step with no value leaves a gap, and a lone value is a dot. */
function drawLines(values, series, top) {
  return series.map(({ tone }, layer) => {
    const points = values.map((each) => each[layer]);
    let path = "";
    for (const [x, value] of points.entries()) {
      const command = points[x - 1] == null ? "M" : "L";
      if (value != null) path += `${command}${x + 0.5} ${HEIGHT - scaled(value, top)}h0`;
    }
    return svg(`path.line.${tone}`, { d: path });
  });
}
