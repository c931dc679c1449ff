// A captured request's bodies, fetched when they are first asked for.

import { ApiError, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { markedLines, sideBySide } from "./comparison.js";

export function wire(request, open) {
  let bodies = null;

  function fold(title, draw, isOpen) {
    const content = h("div");
    async function ontoggle({ target }) {
      if (!target.open) return;
      try {
        bodies ??= await get(`wire/${request.number}`);
        content.replaceChildren(h("div", draw(bodies, request.attempts)));
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        content.replaceChildren(h("p.none", error.message));
      }
    }
    return h("details.card", { open: isOpen, ontoggle }, h("summary", title), content);
  }

  return [fold("The request, and how weir rewrote it", requests, false), fold("The reply's raw bytes", replies, open)];
}

const pane = ({ whole }, content) => [
  h("pre", { tabindex: 0 }, content || "(empty)"),
  !whole && h("p.footnote", "Too large to keep whole."),
];

function requests({ body, calls }, attempts) {
  const asked = pretty(body.text);
  if (!calls.length) return sideBySide(["The client sent", "No backend was called"], pane(body, asked));
  return calls.toReversed().map(({ attempt, path, sent }) => {
    const texts = [asked, pretty(sent.text)];
    const [left, right] = body.whole && sent.whole ? markedLines(...texts) : texts;
    const target = `${attempts[attempt].backend} got, at ${path}`;
    return sideBySide(["The client sent", target], pane(body, left), pane(sent, right));
  });
}

function replies({ written, calls }, attempts) {
  const got = pane(written, written.text);
  if (!calls.length) return sideBySide(["No backend was called", "The client got"], null, got);
  return calls.toReversed().map(({ attempt, status, received }, at) => {
    const source = `${attempts[attempt].backend} ${status ? `sent, with status ${status}` : "did not answer"}`;
    return sideBySide([source, at ? "" : "The client got"], pane(received, received.text), !at && got);
  });
}
