import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { choice, empty, heading, name, section } from "../parts/blocks.js";
import { endedTable, inFlightTable } from "../parts/rows.js";
import { spanInWords } from "../parts/span.js";
import { welcome } from "../parts/welcome.js";

const TYPING = 150;
const FEW_IN_FLIGHT = 5;
const SHOWN = [
  ["", "All"],
  ["open", "In flight"],
  ["repaired", "Repaired"],
  ["errors", "Errors"],
];
/** The filters that only a link sets, each with its label. */
const NARROWED = {
  backend: (value) => ["backend: ", value || "none"],
  model: (value) => ["model: ", value || "none"],
  key: (value) => ["key: ", value || "none"],
  user: (value) => ["user: ", value || "none"],
  repair: (value) => ["repair: ", value],
  mode: (value) => ["", value === "on" ? "made" : "only observed"],
  of: () => ["repairs to ", "replies"],
  used: () => ["counted as ", "usage"],
  span: (value) => ["in ", spanInWords(value)],
};

/** Where a request's page leads back to. */
export let lastList = link("requests");

export function requests({ query }, update) {
  const [list, start] = [h("div"), welcome()];
  const pause = h("p.paused", { hidden: true }, "Paused while you scroll or point at the list");
  let [drawn, typing] = [null, 0];
  lastList = link("requests", query);

  function filter(change) {
    const changed = Object.entries({ ...query, before: null, ...change });
    query = Object.fromEntries(changed.filter(([, value]) => value != null));
    history.replaceState(null, "", (lastList = link("requests", query)));
    clearTimeout(typing);
    typing = setTimeout(update, TYPING);
  }

  /** Rows must not move while somebody is reading them. A finger leaves its hover behind, so that does not count. */
  function isBeingRead() {
    const isPointedAt = matchMedia("(hover: hover)").matches && list.querySelector("tbody:hover");
    return Boolean(scrollY > 0 || isPointedAt || list.querySelector("tbody:focus-within"));
  }

  async function refresh() {
    const asked = query;
    const data = await get("requests", asked);
    if (asked !== query) return;
    pause.hidden = asked !== drawn || !isBeingRead();
    if (!pause.hidden) return;
    drawn = asked;
    const isFirstVisit = !data.kept && !data.in_flight && query.show !== "open";
    patch(list, !isFirstVisit && [inFlight(data, query), query.show !== "open" && ended(data, query)]);
    start.show(isFirstVisit && "No requests yet");
  }

  function token(field) {
    const [label, value] = NARROWED[field](query[field]);
    function onclick({ currentTarget }) {
      currentTarget.remove();
      search.focus();
      filter({ [field]: null });
    }
    return h(
      "button.token",
      { type: "button", title: "Remove this filter", onclick },
      h("span", label, h("b", name(value))),
    );
  }

  const search = h("input", {
    type: "search",
    dir: "auto",
    value: query.q,
    placeholder: "Model, backend, key, user or id",
    "aria-label": "Filter",
    "aria-keyshortcuts": "/",
    oninput: () => filter({ q: search.value || null }),
  });
  const tokens = Object.keys(NARROWED).filter((field) => field in query);
  const shown = choice("Show", SHOWN, query.show ?? "", (show) => filter({ show: show || null }));
  const node = h(
    "div",
    heading("Requests", shown),
    h("div.filters", search, tokens.map(token)),
    start.node,
    list,
    pause,
  );
  return { title: "Requests", node, refresh, isHeld: () => !pause.hidden };
}

function inFlight({ in_flight: all, longest }, query) {
  const isAlone = query.show === "open";
  if (!all && isAlone) return empty("Nothing is in flight", "A request shows here from when it arrives until it ends.");
  if (!all || query.before) return h("section");
  const rows = isAlone ? longest : longest.slice(0, FEW_IN_FLIGHT);
  const part = rows.length < all ? `The oldest ${rows.length} of ${count(all)}` : counted(all, "request");
  const aside = isAlone ? h("span", part) : h("a", { href: link("requests", { ...query, show: "open" }) }, part);
  return section("In flight", aside, inFlightTable(rows));
}

function ended({ kept, found, newer, older, requests }, query) {
  if (!kept) return null;
  const keeps = `This covers the last ${counted(kept, "request")}.`;
  const page = (text, before) => h("a.button.plain", { href: link("requests", { ...query, before }) }, text);
  const pages = h("div.actions", query.before && page("← Newest", null), older && page("Older →", older));
  if (!requests.length) return section("Ended", null, empty("No request matches", keeps, pages));
  const range = found > requests.length ? `${count(newer + 1)} to ${count(newer + requests.length)} of ` : "";
  const tally = h("span.tally", range, counted(found, "request"));
  return section("Ended", tally, endedTable(requests), h("div.pager", h("p.footnote", keeps), pages));
}
