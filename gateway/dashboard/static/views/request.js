import { get, post } from "../lib/api.js";
import { h, patch, prose } from "../lib/dom.js";
import { clock, count, duration, money } from "../lib/format.js";
import { action } from "../parts/actions.js";
import { attemptList, server } from "../parts/attempts.js";
import { empty, name, section } from "../parts/blocks.js";
import { comparison, legend } from "../parts/comparison.js";
import { handover } from "../parts/handover.js";
import { outcome, problem, waitsFor } from "../parts/outcome.js";
import { explained } from "../parts/repair.js";
import { fieldList, fieldsOf } from "../parts/reply.js";
import { wire } from "../parts/wire.js";
import { lastList } from "./requests.js";

const GONE = "weir keeps only recent requests, and none over a restart. Another replica of weir may have served it.";

export function request({ item }, update) {
  const number = encodeURIComponent(item);
  const [head, controls, body] = [h("div"), h("div"), h("div")];
  let settled = false;

  async function cancel() {
    await post(`cancel/${number}`).finally(update);
    return "Cancelled";
  }

  async function refresh() {
    if (settled) return;
    const found = await get(`requests/${number}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (settled) return;
    settled = found?.outcome !== "open";
    patch(head, found ? summary(found) : empty("This request is no longer kept", GONE));
    if (settled) {
      controls.replaceChildren(found ? handover(found) : "");
      body.replaceChildren(found ? h("div", details(found)) : "");
      return;
    }
    const complaint = h("p.complaint", { role: "status" });
    if (!controls.firstChild) {
      controls.append(
        h("div.handover", action("Cancel this request", cancel, complaint, "button.plain.bad"), complaint),
      );
    }
    patch(body, attempts(found));
  }

  const back = h("a.back", { href: lastList, "aria-keyshortcuts": "Escape" }, "← Requests");
  return { title: "Request", node: h("div", back, head, controls, body), refresh };
}

function summary(request) {
  const { model, path, id, error, capture } = request;
  return [
    h("div.heading.titled", h("h1", name(model ?? path)), outcome(request), h("code.name", id)),
    error && h("p.notice.bad", h("b", problem(request)), capture?.error && h("span.said", capture.error)),
    request.outcome === "open" && h("p.notice", `It waits for ${waitsFor(request)}.`),
    facts(request),
  ];
}

function details(request) {
  const { repairs, capture } = request;
  return [
    reply(request),
    capture?.parts.length > 0 && parts(request),
    Object.keys(repairs).length > 0 && section("Repairs", null, h("div.card", explained(repairs))),
    attempts(request),
    capture && section("On the wire", null, wire(request, !capture.before && !capture.after.length)),
  ];
}

const attempts = (request) => request.attempts.length > 0 && section("Attempts", null, attemptList(request));

function facts(request) {
  const { at, path, stream, ended, first_content: first, prompt_tokens: prompt, cost } = request;
  const isOpen = request.outcome === "open";
  const all = {
    Began: clock(at - ended),
    Route: stream ? `${path}, streamed` : path,
    [isOpen ? "Age" : "Took"]: duration(ended),
    "First token": first && duration(first),
    Tokens: !isOpen && prompt != null && `${count(prompt)} in, ${count(request.completion_tokens)} out`,
    Finish: request.finish_reason,
    Cost: !isOpen && cost && money(cost),
    Cache: request.cache,
    Key: request.key,
    User: request.user,
    Trace: request.trace_id,
  };
  const known = Object.entries(all).filter(([, value]) => value);
  return h(
    "dl.facts",
    known.map(([label, value]) => h("div", h("dt", label), h("dd", name(value)))),
  );
}

function reply({ captures, capture }) {
  if (!capture) {
    const why = captures
      ? "This request's words were not captured, or have made room for newer ones."
      : "To see what the backend sent beside what the client got, and to copy a request as curl or download it, start weir with `--capture` or set `admin.capture`.";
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

/** What each server said of a stream that was resumed. */
function parts({ capture, attempts }) {
  function part({ attempt, said }, at) {
    const title = `${server(attempts[attempt])} ${at ? "went on" : "began"}`;
    return h("div.side", h("h3", title), fieldList(fieldsOf(said, said.raw_finish_reason)));
  }
  return section("Resumed", h("span", "The client got one stream"), h("div.card.sides.parts", capture.parts.map(part)));
}
