// One reply as labelled fields. A reply is `{ reasoning, content, refusal, calls, finish_reason, error }`.

import { h } from "../lib/dom.js";

/** Its texts in reading order, each with the kind of field that holds it. */
export function fieldsOf(reply, finish = reply.finish_reason) {
  const calls = (reply.calls ?? []).flatMap((call) => [
    ["call", call.name || " "],
    ["arguments", call.arguments],
    ["id", call.id],
  ]);
  const texts = ["reasoning", "content", "refusal"].map((kind) => [kind, reply[kind]]);
  const fields = [...texts, ...calls, ["finish", finish], ["error", reply.error]];
  return fields.filter(([, text]) => text).map(([kind, text]) => ({ kind, text }));
}

const LABELS = { call: "tool call", id: "call id" };

/** A field's `shown`, if it has one, stands for its text. */
const entry = ({ kind, text, shown }) => h(`div.${kind}`, h("dt", LABELS[kind] ?? kind), h("dd", shown ?? text));

export const fieldList = (fields) => h("dl.fields", fields.map(entry));
