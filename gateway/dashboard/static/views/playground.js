import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { heading } from "../parts/blocks.js";
import { trial } from "../parts/trial.js";

const WEATHER = {
  type: "function",
  function: {
    name: "get_weather",
    description: "Current weather in a city.",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};

const STREAMED = { stream: true, stream_options: { include_usage: true } };

let kept = null;

/** It is built once, so a draft and its reply are still there after a look at the request. */
export function playground() {
  kept ??= build();
  return { title: "Playground", ...kept };
}

const field = (label, control) => h("label.field", h("span", label), control);

function build() {
  const model = h("select", { onchange: () => (other.hidden = Boolean(model.value)) });
  const other = h("input", { "aria-label": "Another name", spellcheck: "false", hidden: true });
  const key = h("input", {
    type: "password",
    autocomplete: "one-time-code",
    placeholder: "Any of this gateway's keys",
  });
  const system = h("textarea", { rows: 2, placeholder: "Optional" });
  const message = h("textarea", { rows: 4, required: true }, "What is the weather in Lisbon?");
  const tools = h("textarea.code", { rows: 12, spellcheck: "false", "aria-label": "Tools, as JSON", hidden: true });
  const offer = h("input", { type: "checkbox", onchange: () => (tools.hidden = !offer.checked) });
  const send = h("button.primary", "Send");
  const keyField = field("Key", key);
  const card = h("div.card.answer", h("p.none", "The reply streams in here, followed by the repairs that it needed."));
  let running = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return running.abort();
    const offered = offer.checked ? readTools(tools) : undefined;
    if (offered === null) return;
    const turns = [
      { role: "system", content: system.value },
      { role: "user", content: message.value },
    ];
    const messages = turns.filter((turn) => turn.content);
    const body = { model: model.value || other.value, messages, tools: offered, ...STREAMED };
    [running, send.textContent, card.ariaBusy] = [new AbortController(), "Stop", true];
    card.scrollIntoView({ block: "nearest" });
    try {
      await trial(card, body, { signal: running.signal, key: key.value.trim() || undefined });
    } finally {
      [running, send.textContent, card.ariaBusy] = [null, "Send", false];
    }
  }

  async function load() {
    const known = await get("models");
    const chosen = model.length ? model.value : null;
    const option = (value, text = value) => h("option", { value, selected: value === chosen }, text);
    model.replaceChildren(...known.models.map((name) => option(name)), option("", "Another name…"));
    other.hidden = Boolean(model.value);
    keyField.hidden = !known.needs_key;
  }

  tools.value = JSON.stringify([WEATHER], null, 2);
  tools.addEventListener("input", () => tools.setCustomValidity(""));
  offer.addEventListener("change", () => tools.setCustomValidity(""));
  keyField.hidden = true;
  card.ariaLive = "polite";
  const form = h(
    "form.card.composer",
    {
      onsubmit,
      onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
    },
    [field("Model", model), other, keyField, field("System", system), field("Message", message)],
    [h("label.check", offer, "Offer tools"), tools],
    h("div.actions", send, h("small", h("kbd", "Ctrl"), " ", h("kbd", "Enter"))),
  );
  return { node: h("div", heading("Playground"), h("div.playground", form, card)), load };
}

function readTools(textarea) {
  try {
    return JSON.parse(textarea.value) ?? [];
  } catch (error) {
    textarea.setCustomValidity(`This is not JSON: ${error.message}`);
    textarea.reportValidity();
    return null;
  }
}
