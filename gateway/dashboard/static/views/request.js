import { get, post } from "../lib/api.js";
import { h, patch, prose } from "../lib/dom.js";
import { count, duration, moment, money } from "../lib/format.js";
import { action, complaintLine } from "../parts/actions.js";
import { attemptList, server } from "../parts/attempts.js";
import { empty, name, section } from "../parts/blocks.js";
import { comparison, legend } from "../parts/comparison.js";
import { copyLink, handover } from "../parts/handover.js";
import { outcome, problem, waitsFor } from "../parts/outcome.js";
import { explained } from "../parts/repair.js";
import { fieldList, fieldsOf } from "../parts/reply.js";
import { wire } from "../parts/wire.js";
import { lastList } from "./requests.js";

const GONE = "weir keeps only recent requests, and none over a restart. Another replica of weir may have served it.";
const NOT_CAPTURED = "This request's prompt and reply were not captured, or have made room for newer ones.";
const CAPTURE_IS_OFF =
  "To see what the backend sent beside what the client got, and to copy a request as curl or download it, " +
  "start weir with `--capture` or set `admin.capture`.";
const CUT = "This reply is too large to keep whole, so its two sides may end at different places.";

export function request({ item }, update) {
  const number = encodeURIComponent(item);
  const head = h("div");
  const controls = h("div");
  const body = h("div");
  let hasEnded = false;

  async function cancel() {
    await post(`cancel/${number}`).finally(update);
    return "Cancelled";
  }

  async function refresh() {
    if (hasEnded) return;
    const found = await find(number);
    if (hasEnded) return; // A later refresh came back first.
    hasEnded = found?.outcome !== "open";
    if (!found) drawGone();
    else if (hasEnded) drawEnded(found);
    else drawOpen(found);
  }

  function drawOpen(found) {
    patch(head, summary(found));
    patch(body, attempts(found));
    if (controls.hasChildNodes()) return;
    const complaint = complaintLine();
    const buttons = [action("Cancel this request", cancel, complaint, "button.plain.bad"), copyLink(complaint)];
    controls.append(h("div.handover", h("div.actions", buttons), complaint));
  }

  function drawEnded(found) {
    patch(head, summary(found));
    controls.replaceChildren(handover(found));
    body.replaceChildren(h("div", details(found)));
  }

  function drawGone() {
    patch(head, empty("This request is no longer kept", GONE));
    controls.replaceChildren();
    body.replaceChildren();
  }

  const back = h("a.back", { href: lastList, "aria-keyshortcuts": "Escape" }, "← Requests");
  return { title: "Request", node: h("div", back, head, controls, body), refresh };
}

async function find(number) {
  try {
    return await get(`requests/${number}`);
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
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
  const hasOnlyBytes = capture && !capture.before && !capture.after.length;
  return [
    reply(request),
    capture?.parts.length > 0 && parts(request),
    Object.keys(repairs).length > 0 && section("Repairs", null, h("div.card", explained(repairs))),
    attempts(request),
    capture && section("On the wire", null, wire(request, hasOnlyBytes)),
  ];
}

const attempts = (request) => request.attempts.length > 0 && section("Attempts", null, attemptList(request));

function facts(request) {
  const { at, path, stream, ended, first_content: first, prompt_tokens: prompt, cost } = request;
  const isOpen = request.outcome === "open";
  const all = {
    Began: moment(at - ended),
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
  const fact = ([label, value]) => h("div", h("dt", label), h("dd", name(value)));
  return h("dl.facts", known.map(fact));
}

function reply({ captures, capture }) {
  if (!capture) return h("p.notice", h("span", prose(captures ? NOT_CAPTURED : CAPTURE_IS_OFF)));
  const { before, after, whole, relayed } = capture;
  const cut = !whole && h("p.footnote", CUT);
  if (before) {
    const compared = comparison(before, after);
    return section("Before and after", legend(compared), compared, cut);
  }
  const note = relayed && h("span", "Relayed untranslated: the backend speaks the client's own API");
  const replies = after.map((one) => h("div.card.side", fieldList(fieldsOf(one))));
  return replies.length > 0 && section("The client got", note, replies, cut);
}

/** What each server said of a stream that was resumed. */
function parts({ capture, attempts }) {
  function part({ attempt, said }, index) {
    const title = `${server(attempts[attempt])} ${index === 0 ? "began" : "went on"}`;
    return h("div.side", h("h3", title), fieldList(fieldsOf(said, said.raw_finish_reason)));
  }
  return section("Resumed", h("span", "The client got one stream"), h("div.card.sides.parts", capture.parts.map(part)));
}
