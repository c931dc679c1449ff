// One request from the playground: it streams into a card, which then says what weir did to it.

import { ApiError, call, events, get } from "../lib/api.js";
import { h, patch } from "../lib/dom.js";
import { counted, duration } from "../lib/format.js";
import { link } from "../lib/route.js";
import { explained } from "./repair.js";
import { fieldList, fieldsOf } from "./reply.js";

export async function trial(card, body, options) {
  const id = `play_${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
  const reply = { reasoning: "", content: "", refusal: "", calls: [] };
  const draw = (...more) => patch(card, h("div.side", fieldList(fieldsOf(reply))), more);
  patch(card, h("p.none", "Waiting for the first token…"));
  try {
    const headers = { "Content-Type": "application/json", "X-Request-Id": id };
    const response = await call("playground", { method: "POST", headers, body: JSON.stringify(body), ...options });
    for await (const chunk of events(response)) {
      add(reply, chunk);
      draw();
    }
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (options.signal.aborted) reply.finish_reason = "stopped by you";
    else reply.error = error.message;
  }
  const listed = await get("requests", { q: id }).catch(() => null);
  draw(
    listed?.found
      ? report(listed.requests[0])
      : h("footer", h("a", { href: link("requests", { q: id }) }, "Find the request")),
  );
}

function add(reply, { error, choices = [] }) {
  reply.error = error?.message;
  for (const { delta, finish_reason: finish } of choices) {
    reply.reasoning += delta.reasoning_content ?? "";
    reply.content += delta.content ?? "";
    reply.refusal += delta.refusal ?? "";
    reply.finish_reason = finish;
    for (const { index, id, function: part } of delta.tool_calls ?? []) {
      reply.calls[index] ??= { id, name: part?.name, arguments: "" };
      reply.calls[index].arguments += part?.arguments ?? "";
    }
  }
}

function report({ number, repairs, attempts, ended, completion_tokens: tokens }) {
  const repaired = Object.keys(repairs).length > 0;
  const facts = [
    attempts.at(-1)?.backend,
    duration(ended),
    tokens && counted(tokens, "token"),
    !repaired && "no repairs",
  ];
  const open = h("a", { href: link(`requests/${number}`) }, "Open this request →");
  return [repaired && explained(repairs), h("footer", h("span", facts.filter(Boolean).join(" · ")), open)];
}
