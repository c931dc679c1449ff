// One turn of the playground: the messages that were sent, and the reply with what weir did to it.
// A turn is plain data, so that it can be stored: `{ id, sent, reply, report }`.

import { ApiError, call, events, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, duration } from "../lib/format.js";
import { link } from "../lib/route.js";
import { explained } from "./repair.js";
import { fieldList, fieldsOf } from "./reply.js";

const STOPPED = "stopped by you";

export function newTurn(sent) {
  const [random] = crypto.getRandomValues(new BigUint64Array(1));
  const id = `play_${random.toString(16)}`;
  return { id, sent, reply: { reasoning: "", content: "", refusal: "", calls: [] }, report: null };
}

/** The calls that wait for results. Those of a reply that was cut off are not whole. */
export const callsOf = ({ reply }) => (reply.finish_reason === "tool_calls" && !reply.error ? reply.calls : []);

export function isAnswered(turn) {
  const { content, refusal, error, finish_reason: finish } = turn.reply;
  if (error || !finish) return false;
  return Boolean(content || refusal || callsOf(turn).length);
}

/** The turn as later requests tell it. */
export function messagesOf(turn) {
  const { reasoning, content, refusal } = turn.reply;
  const calls = callsOf(turn).map(({ id, ...called }) => ({ id, type: "function", function: called }));
  const answer = { role: "assistant", content: content || refusal || null };
  if (reasoning) answer.reasoning_content = reasoning;
  if (calls.length) answer.tool_calls = calls;
  return [...turn.sent, answer];
}

/** Streams the reply into `turn`, and calls `changed` as it grows. */
export async function ask(turn, body, options, changed) {
  const { id, reply } = turn;
  const headers = { "Content-Type": "application/json", "X-Request-Id": id };
  try {
    const response = await call("playground", { method: "POST", headers, body: JSON.stringify(body), ...options });
    for await (const chunk of events(response)) {
      addChunk(reply, chunk);
      changed();
    }
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (options.signal.aborted) reply.finish_reason = STOPPED;
    else reply.error = error.message;
  }
}

/** A stream's headers leave before most repairs are made, so these come from the list of requests. */
export async function findReport(turn) {
  const listed = await get("requests", { q: turn.id }).catch(() => null);
  turn.report = listed?.requests[0] ?? null;
}

function addChunk(reply, { error, choices = [] }) {
  reply.error ??= error?.message;
  for (const { delta, finish_reason: finish } of choices.filter(({ index }) => index === 0)) {
    reply.reasoning += delta.reasoning_content ?? "";
    reply.content += delta.content ?? "";
    reply.refusal += delta.refusal ?? "";
    reply.finish_reason ??= finish;
    for (const { index, id, function: part } of delta.tool_calls ?? []) {
      reply.calls[index] ??= { id, name: part?.name, arguments: "" };
      reply.calls[index].arguments += part?.arguments ?? "";
    }
  }
}

export function drawTurn(turn, isRunning) {
  const finish = turn.reply.finish_reason;
  const endedAsUsual = finish === "stop" || finish === "tool_calls";
  const fields = fieldsOf(turn.reply, endedAsUsual ? null : finish);
  const silence = isRunning ? "Waiting for the first token…" : "Nothing came.";
  const answer = h(
    "div.card.answer",
    { "aria-busy": isRunning && "true" },
    h("div.side", fields.length ? fieldList(fields) : h("p.none", silence)),
    !isRunning && footer(turn),
  );
  return h("li", turn.sent.map(bubble), answer);
}

const bubble = ({ role, content }) =>
  h(`div.bubble.${role}`, role === "tool" && h("small", "tool result"), h("p", content));

function footer({ id, report }) {
  if (!report) return h("footer", h("a", { href: link("requests", { q: id }) }, "Find the request"));
  const { number, repairs, attempts, ended, completion_tokens: tokens } = report;
  const repaired = Object.keys(repairs).length > 0;
  const facts = [duration(ended)];
  if (attempts.length) facts.unshift(attempts.at(-1).backend);
  if (tokens) facts.push(counted(tokens, "token"));
  if (!repaired) facts.push("no repairs");
  const open = h("a", { href: link(`requests/${number}`) }, "Open this request →");
  return [repaired && explained(repairs), h("footer", h("span.name", facts.join(" · ")), open)];
}
