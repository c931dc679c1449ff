// A chart over time, of stacked bars or of lines. The pointer or the arrow keys read one step out in its legend.

import { h, patch, svg } from "../lib/dom.js";
import { clock, sum } from "../lib/format.js";

const HEIGHT = 100;
const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/** A series is `{ name, tone, value }`. `value` and `headline` take a step, or the total of all steps. */
export function chart({ title, series, format, headline, lines = false }) {
  let data = null;
  let pointed = null;

  function point(at) {
    pointed = at === null || !data ? null : Math.min(Math.max(at, 0), data.steps.length - 1);
    draw();
  }

  const [head, legend] = [h("div.chart-head"), h("ul.legend")];
  const plot = h("div.plot", {
    tabindex: 0,
    role: "slider",
    "aria-label": `${title} over time`,
    onpointermove: ({ clientX }) => {
      const { left, width } = plot.getBoundingClientRect();
      point(Math.floor(((clientX - left) / width) * data?.steps.length));
    },
    onpointerleave: () => point(null),
    onblur: () => point(null),
    onkeydown: (event) => {
      if (!MOVES[event.key]) return;
      event.preventDefault();
      point((pointed ?? data?.steps.length) + MOVES[event.key]);
    },
  });

  function draw() {
    if (!data) return;
    const { steps } = data;
    const read = pointed === null ? data.total : steps[pointed];
    const time = (at) => clock(data.last_step_at - (steps.length - 1 - at) * data.step);
    const values = steps.map((step) => series.map(({ value }) => value(step)));
    const top = roundedUp(Math.max(...values.map((each) => (lines ? Math.max(...each) : sum(each)))));
    const marks = (lines ? drawLines : drawBars)(values, series, (value) => (HEIGHT * value) / (top || 1));
    const [figure, unit] = headline(read);
    patch(head, h("h2", title), h("p", h("b", figure), " ", unit, pointed !== null && ` at ${time(pointed)}`));
    patch(
      plot,
      h("span.top", top > 0 && format(top) + (lines ? "" : ` per ${stepInWords(data.step)}`)),
      svg(
        "svg",
        { viewBox: `0 0 ${steps.length} ${HEIGHT}`, preserveAspectRatio: "none" },
        svg("path.grid", { d: [0, 0.5, 1].map((share) => `M0 ${share * HEIGHT}h${steps.length}`).join("") }),
        svg("rect.cursor", { x: pointed ?? 0, width: pointed === null ? 0 : 1, height: HEIGHT }),
        marks,
      ),
      h("div.times", h("span", time(0).slice(0, 5)), h("span", "now")),
    );
    patch(
      legend,
      series.map(({ name, tone, value }) => h(`li.${tone}`, `${name} `, h("b", format(value(read))))),
    );
    Object.assign(plot, { ariaValueMax: steps.length - 1, ariaValueNow: pointed ?? steps.length - 1 });
    plot.ariaValueText = [head.lastChild, ...legend.children].map((each) => each.textContent).join(", ");
  }

  return {
    node: h("section.card.chart", head, plot, legend),
    show(overview) {
      data = overview;
      draw();
    },
  };
}

const stepInWords = (seconds) => (seconds < 60 ? `${seconds} s` : `${seconds / 60} min`);

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return value && power * [1, 2, 3, 4, 5, 6, 8, 10].find((factor) => factor * power >= value);
}

export function drawBars(values, series, scale) {
  return series.map(({ tone }, layer) => {
    const bars = values.map((each, at) => {
      const [floor, height] = [scale(sum(each.slice(0, layer))), scale(each[layer])];
      return height ? `M${at + 0.14} ${HEIGHT - floor}v${-height}h0.72v${height}z` : "";
    });
    return svg(`path.bars.${tone}`, { d: bars.join("") });
  });
}

// A step with no value leaves a gap, and a lone value is a dot.
function drawLines(values, series, scale) {
  return series.map(({ tone }, layer) => {
    const points = values.map((each, at) => {
      const joined = values[at - 1]?.[layer] != null;
      return each[layer] == null ? "" : `${joined ? "L" : "M"}${at + 0.5} ${HEIGHT - scale(each[layer])}h0`;
    });
    return svg(`path.line.${tone}`, { d: points.join("") });
  });
}
