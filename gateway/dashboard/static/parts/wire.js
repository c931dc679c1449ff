// A captured request's bodies, fetched when they are first asked for.

import { ApiError, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { pretty } from "../lib/format.js";
import { server } from "./attempts.js";
import { markedLines, sideBySide } from "./comparison.js";

export function wire(request, showsReply) {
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

  return [
    fold("The request, and how weir rewrote it", requests, false),
    fold("The reply's raw bytes", replies, showsReply),
  ];
}

const pane = ({ whole }, content) => [
  h("pre", { tabindex: 0 }, content || "(empty)"),
  !whole && h("p.footnote", "Too large to keep whole."),
];

/** The latest exchange comes first. */
function requests({ body, exchanges }, attempts) {
  const asked = pretty(body.text);
  if (!exchanges.length) return sideBySide(["The client sent", "No backend was called"], pane(body, asked));
  return exchanges.toReversed().map(({ attempt, path, sent }) => {
    const rewritten = pretty(sent.text);
    const [left, right] = body.whole && sent.whole ? markedLines(asked, rewritten) : [asked, rewritten];
    const title = `${server(attempts[attempt])} got, at ${path}`;
    return sideBySide(["The client sent", title], pane(body, left), pane(sent, right));
  });
}

function replies({ written, exchanges }, attempts) {
  const got = pane(written, written.text);
  if (!exchanges.length) return sideBySide(["No backend was called", "The client got"], null, got);
  return exchanges.toReversed().map(({ attempt, status, received }, index) => {
    const verb = status ? `sent, with status ${status}` : "did not answer";
    const title = `${server(attempts[attempt])} ${verb}`;
    if (index > 0) return sideBySide([title, ""], pane(received, received.text));
    return sideBySide([title, "The client got"], pane(received, received.text), got);
  });
}
