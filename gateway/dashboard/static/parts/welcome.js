// What a page with no traffic says: the base URL, and a command to try.

import { about, address } from "../lib/about.js";
import { ApiError, get } from "../lib/api.js";
import { curl } from "../lib/curl.js";
import { h, patch, prose } from "../lib/dom.js";
import { action, copy } from "./actions.js";

export function welcome() {
  const [title, url, command, advice] = [h("h3"), h("pre"), h("pre"), h("p.footnote")];
  const complaint = h("p.complaint", { role: "status" });
  const copyable = (label, text) =>
    h(
      "div.copyable",
      h("h4", label),
      text,
      action("Copy", () => copy(text.textContent), complaint),
    );
  const node = h(
    "div.card.welcome",
    { hidden: true },
    title,
    h("p", "Point a client at weir, and its traffic, latency and repairs will show here."),
    copyable("The base URL for an OpenAI client", url),
    copyable("A first request", command),
    advice,
    complaint,
    h("a.button.primary", { href: "#/playground" }, "Or send one from the playground"),
  );
  let [listed, asking] = [null, false];

  /** Under a wildcard only the backends know the names, and they may be slow to tell. */
  async function askBackends() {
    if (listed || asking) return;
    asking = true;
    try {
      [listed] = (await get("models")).models;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
    asking = false;
    draw();
  }

  const named = () => about.models.find((name) => !name.endsWith("*"));

  function draw() {
    const model = named() ?? listed;
    const body = { model: model ?? "MODEL", messages: [{ role: "user", content: "Hello!" }] };
    patch(url, `${address().url}/v1`);
    patch(command, curl("/v1/chat/completions", JSON.stringify(body)));
    patch(
      advice,
      about.asks_for_keys && prose("Set `WEIR_KEY` to one of this gateway's keys first. "),
      !model && prose("No backend has listed a model yet, so put a name in place of `MODEL`."),
    );
  }

  /** With no `heading` it is hidden. */
  function show(heading) {
    node.hidden = !heading;
    if (!heading) return;
    patch(title, heading);
    draw();
    if (!named()) askBackends();
  }

  return { node, show };
}
