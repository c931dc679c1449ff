import { fillIn, h, patch, valuesOf } from "../lib/dom.js";
import { field, heading, name } from "../parts/blocks.js";
import { settings } from "../parts/settings.js";
import { ask, callsOf, drawTurn, findReport, isAnswered, messagesOf, newTurn } from "../parts/turn.js";

const STORED = "weir-playground";
const FRESH = { turns: [], settings: {}, draft: { message: "What is the weather in Lisbon?" } };

let built = null;

/** It is built once, so a reply streams on during a look at another page. The tab's storage outlasts a reload. */
export function playground() {
  built ??= build(JSON.parse(sessionStorage.getItem(STORED)) ?? FRESH);
  let isNewVisit = true;
  async function refresh() {
    await built.setup.refresh(isNewVisit);
    isNewVisit = false;
  }
  return { title: "Playground", node: built.node, refresh };
}

function build(stored) {
  const setup = settings(stored.settings);
  const thread = h("ol.thread", { "aria-live": "polite" });
  const results = h("div.results");
  const message = h("textarea", { name: "message", dir: "auto", rows: 2, "aria-label": "Message" });
  const send = h("button.primary", "Send");
  const stop = h("button.plain", { type: "button", onclick: stopReply }, "Stop");
  const again = h("button.plain", { type: "button", onclick: askAgain }, "Try again");
  const clear = h("button.plain", { type: "button", onclick: startAnew }, "New chat");
  const keys = h("small", h("kbd", "Ctrl"), " ", h("kbd", "Enter"));
  const form = h("form.card.form.composer", { onsubmit }, results, message, h("div.actions", send, keys, again, stop));
  let turns = stored.turns;
  let running = null; // While a reply streams, the way to abort it.

  const answered = () => turns.filter(isAnswered);

  function openCalls() {
    const last = answered().at(-1);
    return last ? callsOf(last) : [];
  }

  function store() {
    try {
      sessionStorage.setItem(STORED, JSON.stringify({ turns, settings: setup.values(), draft: valuesOf(form) }));
    } catch (error) {
      if (error.name !== "QuotaExceededError") throw error;
    }
  }

  function drawThread() {
    const isAtBottom = form.getBoundingClientRect().bottom < innerHeight + 80;
    const drawn = turns.map((turn) => drawTurn(turn, running && turn === turns.at(-1)));
    patch(thread, drawn.length ? drawn : h("li.none", "Each reply streams in here, with the repairs that it needed."));
    if (running && isAtBottom) form.scrollIntoView({ block: "nearest" });
  }

  function draw() {
    const calls = running ? [] : openCalls();
    patch(results, calls.map(resultField));
    message.required = !calls.length;
    message.placeholder = calls.length ? "A message to go with it, if you like" : "Message";
    send.disabled = Boolean(running);
    stop.hidden = !running;
    again.hidden = Boolean(running) || !turns.length;
    clear.hidden = again.hidden;
    drawThread();
  }

  /** A turn that got no answer is left out of the conversation, and goes back into the form. */
  async function run(earlier, sent) {
    const body = setup.body([...earlier.flatMap(messagesOf), ...sent]);
    if (!body) return;
    const turn = newTurn(sent);
    if (message.value === draftOf(sent).message) message.value = "";
    turns = [...earlier, turn];
    running = new AbortController();
    draw();
    store();
    form.scrollIntoView({ block: "nearest" });
    await ask(turn, body, { signal: running.signal, key: setup.key() }, drawThread);
    await findReport(turn);
    running = null;
    draw();
    if (!isAnswered(turn) && !message.value) fillIn(form, draftOf(sent));
    form.scrollIntoView({ block: "nearest" });
    store();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    const values = valuesOf(form);
    const sent = openCalls().map(({ id }) => ({ role: "tool", tool_call_id: id, content: values[resultName(id)] }));
    if (message.value) sent.push({ role: "user", content: message.value });
    run(answered(), sent);
  }

  // Try again and Stop take each other's place, so a double click must not reach the second.
  function askAgain({ detail: clicks }) {
    if (clicks < 2) run(turns.slice(0, -1), turns.at(-1).sent);
  }

  function stopReply({ detail: clicks }) {
    if (clicks < 2) running?.abort();
  }

  function startAnew() {
    turns = [];
    draw();
    store();
    message.focus();
  }

  function onkeydown({ key, ctrlKey, metaKey }) {
    if (key === "Enter" && (ctrlKey || metaKey) && !running) form.requestSubmit();
  }

  const chat = h("div.chat", thread, form);
  const columns = h("div.playground", setup.node, chat);
  const node = h("div", { oninput: store, onkeydown }, heading("Playground", clear), columns);
  draw();
  fillIn(form, stored.draft);
  return { node, setup };
}

const resultName = (callId) => `result ${callId}`;

function resultField(call) {
  const result = h("textarea.code", { name: resultName(call.id), rows: 2, required: true });
  return field(["Result of ", h("code", name(call.name))], result);
}

/** The form's fields that would send these messages. */
function draftOf(sent) {
  const draft = {};
  for (const { role, content, tool_call_id: callId } of sent) {
    draft[role === "tool" ? resultName(callId) : "message"] = content;
  }
  return draft;
}
