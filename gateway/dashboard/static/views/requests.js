import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, counted } from "../lib/format.js";
import { link } from "../lib/route.js";
import { choice, empty, heading, name, section } from "../parts/blocks.js";
import { endedTable, inFlightTable } from "../parts/rows.js";
import { spanInWords } from "../parts/span.js";
import { welcome } from "../parts/welcome.js";

const TYPING_MS = 150;
const FEW_IN_FLIGHT = 5;
const SHOWN = [
  ["", "All"],
  ["open", "In flight"],
  ["repaired", "Repaired"],
  ["errors", "Errors"],
];
/** The filters that only a link sets, each with its label and its value in words. */
const LINKED_FILTERS = {
  backend: (value) => ["backend: ", value || "none"],
  replica: (value) => ["replica: ", value],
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
  const list = h("div");
  const firstSteps = welcome();
  const pause = h("p.paused", { hidden: true }, "Paused while you scroll or point at the list");
  let drawnQuery = null;
  let typingTimer = 0;
  lastList = link("requests", query);

  function filter(change) {
    const changed = Object.entries({ ...query, before: null, ...change });
    query = Object.fromEntries(changed.filter(([, value]) => value != null));
    lastList = link("requests", query);
    history.replaceState(null, "", lastList);
    clearTimeout(typingTimer);
    typingTimer = setTimeout(update, TYPING_MS);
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
    const holdsStill = asked === drawnQuery && isBeingRead();
    pause.hidden = !holdsStill;
    if (!holdsStill) draw(data);
  }

  function draw(data) {
    drawnQuery = query;
    if (query.show === "open") {
      firstSteps.hide();
      patch(list, allInFlight(data));
    } else if (data.kept || data.in_flight) {
      firstSteps.hide();
      patch(list, oldestInFlight(data, query), ended(data, query));
    } else {
      firstSteps.show("No requests yet");
      patch(list);
    }
  }

  function token(field) {
    const [label, value] = LINKED_FILTERS[field](query[field]);
    function onclick({ currentTarget }) {
      currentTarget.remove();
      search.focus();
      filter({ [field]: null });
    }
    const text = h("span", label, h("b", name(value)));
    return h("button.token", { type: "button", title: "Remove this filter", onclick }, text);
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
  const tokens = Object.keys(LINKED_FILTERS).filter((field) => field in query);
  const shown = choice("Show", SHOWN, query.show ?? "", (show) => filter({ show: show || null }));
  const filters = h("div.filters", search, tokens.map(token));
  const node = h("div", heading("Requests", shown), filters, firstSteps.node, list, pause);
  return { title: "Requests", node, refresh, isHeld: () => !pause.hidden };
}

function allInFlight({ in_flight: all, longest }) {
  if (!all) return empty("Nothing is in flight", "A request shows here from when it arrives until it ends.");
  return section("In flight", h("span", howMany(longest, all)), inFlightTable(longest));
}

function oldestInFlight({ in_flight: all, longest }, query) {
  if (!all || query.before) return h("section"); // It keeps the table below in its place, and so its focus.
  const oldest = longest.slice(0, FEW_IN_FLIGHT);
  const toAll = h("a", { href: link("requests", { ...query, show: "open" }) }, howMany(oldest, all));
  return section("In flight", toAll, inFlightTable(oldest));
}

function howMany(shown, all) {
  return shown.length < all ? `The oldest ${shown.length} of ${count(all)}` : counted(all, "request");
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
