import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { clock, count, counted, duration } from "../lib/format.js";
import { link } from "../lib/route.js";
import { choice, empty, heading, table } from "../parts/blocks.js";
import { outcome, problem } from "../parts/outcome.js";
import { chip } from "../parts/repair.js";

const TYPING = 150;
const SHOWN = [
  ["", "All"],
  ["repaired", "Repaired"],
  ["errors", "Errors"],
];
const COLUMNS = [["Ended"], ["Status"], ["Model"], ["Backend"], ["Repairs"], ["Tokens", "number"], ["Took", "number"]];

/** Where a request's page leads back to. */
export let lastList = link("requests");

export function requests({ query }, update) {
  const [list, tally] = [h("div"), h("p.footnote")];
  let [drawn, typing] = [null, 0];
  lastList = link("requests", query);

  function filter(change) {
    query = { ...query, ...change };
    history.replaceState(null, "", (lastList = link("requests", query)));
    clearTimeout(typing);
    typing = setTimeout(update, TYPING);
  }

  async function refresh() {
    const asked = query;
    const data = await get("requests", asked);
    // Rows must not move while somebody is reading them.
    const held = asked === drawn && (scrollY > 0 || list.querySelector("tbody:hover, tbody:focus-within"));
    if (asked !== query || held) return;
    drawn = asked;
    patch(list, data.found ? table("requests", COLUMNS, data.requests.map(row)) : nothing(data.kept));
    const part = data.found > data.requests.length ? `The newest ${data.requests.length} of ` : "";
    patch(
      tally,
      data.found > 0 && [part, counted(data.found, "request"), ". The list holds still while you scroll or point."],
    );
  }

  const search = h("input", {
    type: "search",
    value: query.q,
    placeholder: "Model, backend, key, id or status",
    "aria-label": "Filter",
    "aria-keyshortcuts": "/",
    oninput: () => filter({ q: search.value }),
  });
  const narrowed = ["backend", "repair"]
    .filter((field) => query[field])
    .map((field) => {
      const button = h(
        "button.token",
        { type: "button", title: "Remove this filter" },
        `${field}: `,
        h("b.clip", query[field]),
      );
      button.addEventListener("click", () => {
        button.remove();
        search.focus();
        filter({ [field]: "" });
      });
      return button;
    });
  const shown = choice("Show", SHOWN, query.show ?? "", (show) => filter({ show }));
  const node = h("div", heading("Requests", shown), h("div.filters", search, narrowed), list, tally);
  return { title: "Requests", node, refresh };
}

function row(request) {
  const { number, at, model, path, attempts, repairs, cache, prompt_tokens: prompt } = request;
  return [
    h("a.row-link", { href: link(`requests/${number}`) }, clock(at)),
    outcome(request),
    [h("bdi.clip", model ?? path), request.outcome !== "ok" && h("small.clip", problem(request))],
    attempts.length ? trail(attempts) : cache === "hit" ? "cache" : "–",
    h(
      "div.chips",
      Object.entries(repairs).map(([name, mode]) => chip(name, mode)),
    ),
    prompt == null ? "–" : `${count(prompt)} → ${count(request.completion_tokens)}`,
    duration(request.ended),
  ];
}

/** The backends in the order that they were tried. A run of failures on one counts once. */
function trail(attempts) {
  const stops = attempts.filter(({ backend }, at) => backend !== attempts[at + 1]?.backend || !attempts[at + 1].error);
  return stops.map(({ backend, error }, at) => [at > 0 && " → ", h(error ? "s" : "span", backend)]);
}

function nothing(kept) {
  if (kept) return empty("No request matches", `None of the last ${counted(kept, "request")} fits this filter.`);
  const start = h("a.button.primary", { href: "#/playground" }, "Send one from the playground");
  return empty("No requests yet", "Each shows here when it ends, with its attempts and its repairs.", start);
}
