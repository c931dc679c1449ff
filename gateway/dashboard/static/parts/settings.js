// The playground's model, parameters and tools. Only a field with a name is stored, so the key has none.

import { about } from "../lib/about.js";
import { get } from "../lib/api.js";
import { fillIn, h, valuesOf } from "../lib/dom.js";
import { parseExactly } from "../lib/format.js";
import { field } from "./blocks.js";

const WEATHER = {
  type: "function",
  function: {
    name: "get_weather",
    description: "Current weather in a city.",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};
const NUMBERS = { temperature: "Temperature", top_p: "Top p", max_tokens: "Max tokens" };
const STREAMED = { stream: true, stream_options: { include_usage: true } };

/** A dashboard that is open to this machine was opened with no key, though its clients may need one. */
const needsClientKey = () => about.asks_for_keys && !about.user;

const isObject = (value) => value !== null && Object.getPrototypeOf(value) === Object.prototype;

export function settings(stored) {
  const model = h("select", { name: "model" });
  const other = h("input", { name: "other", "aria-label": "Another name", spellcheck: "false" });
  const key = h("input", {
    type: "password",
    autocomplete: "one-time-code",
    placeholder: "Any of this gateway's keys",
  });
  const system = h("textarea", { name: "system", dir: "auto", rows: 2, placeholder: "Optional" });
  const more = h("textarea.code", { name: "more", rows: 2, spellcheck: "false", placeholder: '{"stop": ["END"]}' });
  const offer = h("input", { name: "offer", type: "checkbox" });
  const tools = h("textarea.code", { name: "tools", rows: 12, spellcheck: "false", "aria-label": "Tools, as JSON" });
  const numbers = Object.entries(NUMBERS).map(([name, label]) =>
    field(label, h("input", { name, type: "number", step: "any", placeholder: "Default" })),
  );
  const keyField = field("Key", key);
  const parameters = h(
    "details",
    { open: matchMedia("(min-width: 901px)").matches },
    h("summary", "Parameters and tools"),
    h(
      "div.form",
      [field("System", system), h("div.numbers", numbers), field("Other fields, as JSON", more)],
      [h("label.check", offer, "Offer tools"), tools],
    ),
  );
  const listeners = { oninput: showWhatApplies, onsubmit: (event) => event.preventDefault() };
  const node = h("form.card.settings", listeners, h("div.form", field("Model", model), other, keyField), parameters);
  let listedFor = null; // The user and the config's models, when the names were last asked for.

  const chosenModel = () => (model.length ? model.value : stored.model);

  function showWhatApplies() {
    other.hidden = Boolean(model.value) || !model.length;
    tools.hidden = !offer.checked;
    keyField.hidden = !needsClientKey();
    for (const each of [more, tools]) each.setCustomValidity("");
  }

  /** Asks for the names again if the config's have changed, or `anyway`: a wildcard's come from its backends. */
  async function refresh(anyway) {
    keyField.hidden = !needsClientKey();
    const current = JSON.stringify([about.user, about.models]);
    if (!anyway && current === listedFor) return;
    const { models } = await get("models");
    const chosen = chosenModel();
    const option = (value, text = value) => h("option", { value, selected: value === chosen }, text);
    model.replaceChildren(...models.map((name) => option(name)), option("", "Another name…"));
    listedFor = current;
    showWhatApplies();
  }

  /** The JSON in a field. If it is not of that kind, the field says so and this is null. */
  function read(textarea, kind, isOfKind) {
    let problem = `This must be a JSON ${kind}.`;
    try {
      const value = parseExactly(textarea.value);
      if (isOfKind(value)) return value;
    } catch (error) {
      problem = `This is not JSON: ${error.message}`;
    }
    parameters.open = true;
    textarea.setCustomValidity(problem);
    textarea.reportValidity();
    return null;
  }

  /** The request for these messages, or null if a field is wrong. */
  function body(messages) {
    const offered = offer.checked ? read(tools, "list", Array.isArray) : [];
    const extra = more.value.trim() ? read(more, "object", isObject) : {};
    if (!offered || !extra) return null;
    const values = valuesOf(node);
    const given = Object.keys(NUMBERS).filter((name) => values[name] !== "");
    return {
      model: model.value || other.value.trim() || undefined,
      messages: system.value ? [{ role: "system", content: system.value }, ...messages] : messages,
      tools: offered.length ? offered : undefined,
      ...Object.fromEntries(given.map((name) => [name, Number(values[name])])),
      ...extra,
      ...STREAMED,
    };
  }

  fillIn(node, { tools: JSON.stringify([WEATHER], null, 2), ...stored });
  showWhatApplies();
  return {
    node,
    refresh,
    body,
    values: () => ({ ...valuesOf(node), model: chosenModel() }),
    /** Undefined stands for the key that the dashboard was opened with. */
    key: () => (keyField.hidden ? undefined : key.value.trim()),
  };
}
