import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, money, NONE, sum } from "../lib/format.js";
import { link } from "../lib/route.js";
import { bar, empty, heading, name, note, section, table, track } from "../parts/blocks.js";
import { currentSpan, getForSpan, spanChoice, spanInWords } from "../parts/span.js";

const FIGURES = [
  ["Requests", "number"],
  ["Tokens in", "number"],
  ["Tokens out", "number"],
  ["Cost", "number"],
];
const LOW_BUDGET = 0.2;
/** Each reading of the months takes two trips to the store for every key. */
const MONTHS_POLL_MS = 10_000;

export function usage(route, update) {
  const recent = h("div");
  const monthly = h("div");
  let monthsDue = 0;

  async function refresh() {
    patch(recent, recentUse(await getForSpan("usage")));
    if (performance.now() < monthsDue) return;
    patch(monthly, months(await get("months")));
    monthsDue = performance.now() + MONTHS_POLL_MS;
  }

  return { title: "Usage", node: h("div", heading("Usage", spanChoice(update)), monthly, recent), refresh };
}

const tokensOf = (used) => used.prompt_tokens + used.completion_tokens;

const figures = ({ requests, prompt_tokens: prompt, completion_tokens: completion, cost }) => [
  count(requests),
  count(prompt),
  count(completion),
  cost ? money(cost) : NONE,
];

const toRequests = (text, query) => h("a.row-link", { href: link("requests", { ...query, used: "yes" }) }, name(text));

function recentUse({ keys, users, user_count: allUsers, models }) {
  if (!models.length) {
    const advice = "Requests, tokens and cost show here by key, by `user` and by model.";
    return section("Recent usage", null, empty(`No usage in ${spanInWords()}`, advice));
  }
  const all = sum(models.map(tokensOf));
  const span = currentSpan();
  function ranking(title, rows, label) {
    const share = (used) => track(tokensOf(used) > 0 && bar("accent", 0, tokensOf(used) / all));
    const cells = rows.map((used) => [label(used), share(used), ...figures(used)]);
    return table(`usage.by-${title.toLowerCase()}`, [[title], ["Share of tokens"], ...FIGURES], cells);
  }
  const ofKey = ({ key }) => toRequests(key || "No key", { key, span });
  const ofModel = ({ model }) => toRequests(model || "No known model", { model, span });
  const ofUser = ({ key, user }) => [
    toRequests(user ?? "Other users", { key, user, span }),
    key && note("key ", name(key)),
  ];
  const when = `In ${spanInWords()}`;
  const whichUsers = allUsers > users.length ? `${when}, the largest ${users.length} of ${count(allUsers)}` : when;
  return [
    keys.some(({ key }) => key) && section("By key", h("span", when), ranking("Key", keys, ofKey)),
    section("By model", h("span", when), ranking("Model", models, ofModel)),
    users.length > 0 && section("By user", h("span", whichUsers), ranking("User", users, ofUser)),
  ];
}

function months({ keys, store_up: storeUp, has_redis: hasRedis }) {
  if (!keys.length) return null;
  const rows = keys.map((used) => [toRequests(used.key, { key: used.key }), budget(used.budget), ...figures(used)]);
  const content = storeUp
    ? table("usage.months", [["Key"], ["Budget"], ...FIGURES], rows)
    : h("p.notice.bad", "Redis is not answering, so the month and the budgets cannot be read.");
  const since = hasRedis
    ? "From the first of the month, in UTC"
    : "Without Redis, these begin again when weir restarts";
  return section("This month, and budgets", h("span", since), content);
}

function budget(state) {
  if (!state) return note("No budget");
  const { unit, per, limit, remaining } = state;
  let amounts = `${count(remaining)} of ${count(limit)} tokens`;
  if (unit === "money") amounts = `${money(remaining)} of ${money(limit)}`;
  const left = `${amounts} left ${per === "day" ? "today" : "this month"}`;
  if (!remaining) return [track(), note(left, h("b.bad", " · used up"))];
  const share = remaining / limit;
  return [track(bar(share < LOW_BUDGET ? "warn" : "good", 0, share)), note(left)];
}
