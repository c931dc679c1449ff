// What a page with no traffic says: the base URL, and a command to try.

import { about, address } from "../lib/about.js";
import { ApiError, get } from "../lib/api.js";
import { curl } from "../lib/curl.js";
import { h, patch, prose } from "../lib/dom.js";
import { action, complaintLine, copy } from "./actions.js";

export function welcome() {
  const title = h("h3");
  const url = h("pre");
  const command = h("pre");
  const advice = h("p.footnote");
  const complaint = complaintLine();

  function copyable(label, text) {
    const button = action("Copy", () => copy(text.textContent), complaint);
    return h("div.copyable", h("h4", label), text, button);
  }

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
  let listedModel = null;
  let isAsking = false;

  /** Under a wildcard only the backends know the names, and they may be slow to tell. */
  async function askBackends() {
    if (listedModel || isAsking) return;
    isAsking = true;
    try {
      const { models } = await get("models");
      listedModel = models[0];
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
    isAsking = false;
    draw();
  }

  const configuredModel = () => about.models.find((name) => !name.endsWith("*"));

  function draw() {
    const model = configuredModel() ?? listedModel;
    const body = { model: model ?? "MODEL", messages: [{ role: "user", content: "Hello!" }] };
    patch(url, `${address().url}/v1`);
    patch(command, curl("POST", "/v1/chat/completions", JSON.stringify(body)));
    patch(
      advice,
      about.asks_for_keys && prose("Set `WEIR_KEY` to one of this gateway's keys first. "),
      !model && prose("No backend has listed a model yet, so put a name in place of `MODEL`."),
    );
  }

  function hide() {
    node.hidden = true;
  }

  function show(heading) {
    node.hidden = false;
    patch(title, heading);
    draw();
    if (!configuredModel()) askBackends();
  }

  return { node, show, hide };
}
