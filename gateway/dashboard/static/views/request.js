import { get } from "../lib/api.js";
import { h, prose } from "../lib/dom.js";
import { clock, count, duration, money } from "../lib/format.js";
import { attemptList } from "../parts/attempts.js";
import { empty, section } from "../parts/blocks.js";
import { comparison, legend } from "../parts/comparison.js";
import { outcome, problem } from "../parts/outcome.js";
import { explained } from "../parts/repair.js";
import { fieldList, fieldsOf } from "../parts/reply.js";
import { wire } from "../parts/wire.js";
import { lastList } from "./requests.js";

export function request({ item }) {
  const content = h("div");

  async function load() {
    try {
      content.replaceChildren(page(await get(`requests/${encodeURIComponent(item)}`)));
    } catch (error) {
      if (error.status !== 404) throw error;
      content.replaceChildren(
        empty("This request is gone", "weir keeps only recent requests, and none over a restart."),
      );
    }
  }

  const back = h("a.back", { href: lastList, "aria-keyshortcuts": "Escape" }, "← Requests");
  return { title: "Request", node: h("div", back, content), load };
}

function page(request) {
  const { model, path, id, error, repairs, attempts, capture } = request;
  return h(
    "div",
    h("div.heading.titled", h("h1.clip", h("bdi", model ?? path)), outcome(request), h("code.clip", id)),
    error && h("p.notice.bad", h("b", problem(request)), capture?.error && h("span.said", capture.error)),
    facts(request),
    reply(request),
    Object.keys(repairs).length > 0 && section("Repairs", null, h("div.card", explained(repairs))),
    attempts.length > 0 && section("Attempts", null, attemptList(request)),
    capture && section("On the wire", null, wire(request, !capture.before && !capture.after.length)),
  );
}

function facts(request) {
  const { at, path, stream, ended, first_content: first, prompt_tokens: prompt, cost } = request;
  const all = {
    Ended: clock(at),
    Route: stream ? `${path}, streamed` : path,
    Took: duration(ended),
    "First token": first && duration(first),
    Tokens: prompt != null && `${count(prompt)} in, ${count(request.completion_tokens)} out`,
    Finish: request.finish_reason,
    Cost: cost && money(cost),
    Cache: request.cache,
    Key: request.key,
    Trace: request.trace_id,
  };
  const known = Object.entries(all).filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd.clip", value))),
  );
}

function reply({ captures, capture }) {
  if (!capture) {
    const why = captures
      ? "This request's words were not captured, or have made room for newer ones."
      : "To see what the backend sent beside what the client got, start weir with `--capture` or set `admin.capture`.";
    return h("p.notice", h("span", prose(why)));
  }
  const { before, after, whole, relayed } = capture;
  const cut =
    !whole && h("p.footnote", "This reply is too large to keep whole, so its two sides may end at different places.");
  const compared = before && comparison(before, after);
  if (compared) return section("Before and after", legend(compared), compared, cut);
  const note = relayed && h("span", "Relayed untranslated: the backend speaks the client's own API");
  const replies = after.map((one) => h("div.card.side", fieldList(fieldsOf(one))));
  return replies.length > 0 && section("The client got", note, replies, cut);
}
