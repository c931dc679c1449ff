import { get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { count, money, sum } from "../lib/format.js";
import { link } from "../lib/route.js";
import { bar, empty, heading, name, note, section, table, track } from "../parts/blocks.js";
import { currentSpan, getForSpan, spanChoice, spanInWords } from "../parts/span.js";

const FIGURES = [
  ["Requests", "number"],
  ["Tokens in", "number"],
  ["Tokens out", "number"],
  ["Cost", "number"],
];
const LOW = 0.2;
/** Each reading of the months takes two trips to the store for every key. */
const MONTHS_LAST = 10_000;

export function usage(route, update) {
  const [recent, monthly] = [h("div"), h("div")];
  let monthsDue = 0;

  async function refresh() {
    patch(recent, recentUse(await getForSpan("usage")));
    if (performance.now() < monthsDue) return;
    patch(monthly, months(await get("months")));
    monthsDue = performance.now() + MONTHS_LAST;
  }

  return { title: "Usage", node: h("div", heading("Usage", spanChoice(update)), monthly, recent), refresh };
}

const tokensOf = (used) => used.prompt_tokens + used.completion_tokens;

const figures = ({ requests, prompt_tokens: prompt, completion_tokens: completion, cost }) => [
  count(requests),
  count(prompt),
  count(completion),
  cost ? money(cost) : "–",
];

const toRequests = (text, query) => h("a.row-link", { href: link("requests", { ...query, used: "yes" }) }, name(text));

function recentUse({ keys, users, user_count: allUsers, models }) {
  if (!models.length) {
    const advice = "Requests, tokens and cost show here by key, by `user` and by model.";
    return section("Recent usage", null, empty(`No usage in ${spanInWords()}`, advice));
  }
  const [all, span] = [sum(models.map(tokensOf)), currentSpan()];
  function ranking(title, rows, label) {
    const share = (used) => track(tokensOf(used) > 0 && bar("accent", 0, tokensOf(used) / all));
    const cells = rows.map((used) => [label(used), share(used), ...figures(used)]);
    return table(`usage.by-${title.toLowerCase()}`, [[title], ["Share of tokens"], ...FIGURES], cells);
  }
  const ofKey = ({ key }) => toRequests(key || "No key", { key, span });
  const ofModel = ({ model }) => toRequests(model || "No known model", { model, span });
  const ofUser = ({ key, user }) => [toRequests(user ?? "Other users", { key, user, span }), key && note(name(key))];
  const when = (...more) => h("span", `In ${spanInWords()}`, more);
  const part = allUsers > users.length && `, the largest ${users.length} of ${count(allUsers)}`;
  return [
    keys.some(({ key }) => key) && section("By key", when(), ranking("Key", keys, ofKey)),
    section("By model", when(), ranking("Model", models, ofModel)),
    users.length > 0 && section("By user", when(part), ranking("User", users, ofUser)),
  ];
}

function months({ keys, store_up: storeUp }) {
  if (!keys.length) return null;
  const rows = keys.map((used) => [toRequests(used.key, { key: used.key }), budget(used.budget), ...figures(used)]);
  const content = storeUp
    ? table("usage.months", [["Key"], ["Budget"], ...FIGURES], rows)
    : h("p.notice.bad", "Redis is not answering, so the month and the budgets cannot be read.");
  return section("This month, and budgets", h("span", "From the first of the month, in UTC"), content);
}

function budget(state) {
  if (!state) return note("No budget");
  const { unit, per, limit, remaining } = state;
  const amounts =
    unit === "money" ? `${money(remaining)} of ${money(limit)}` : `${count(remaining)} of ${count(limit)} tokens`;
  const left = `${amounts} left ${per === "day" ? "today" : "this month"}`;
  if (!remaining) return [track(), note(h("b.bad", "Spent: "), left)];
  return [track(bar(remaining < LOW * limit ? "warn" : "good", 0, remaining / limit)), note(left)];
}
