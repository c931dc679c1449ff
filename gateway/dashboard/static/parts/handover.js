// The ways to hand a request to someone else: its link, a curl command, and a recording for `weir replay`.

import { ApiError, call, get } from "../lib/api.js";
import { curl, isSafeToPaste } from "../lib/curl.js";
import { h, prose } from "../lib/dom.js";
import { action, copy, save } from "./actions.js";

export function handover(request) {
  const { number, capture } = request;
  const [complaint, hint] = [h("p.complaint", { role: "status" }), h("p.footnote")];
  const file = `weir-request-${number}.json`;
  let wire = null;

  async function asCurl() {
    wire ??= await get(`wire/${number}`);
    const { text, whole } = wire.body;
    if (!whole) throw new ApiError("This request's body is too large to keep whole, so it cannot be sent again.");
    if (!text) throw new ApiError("weir read no body of this request, so there is nothing to send again.");
    if (!isSafeToPaste(text) || text.startsWith("--")) throw new ApiError("This request's body is not JSON text.");
    return copy(curl(wire.path === "/ui/playground" ? "/v1/chat/completions" : wire.path, text));
  }

  async function download() {
    if (!capture.has_recording) throw new ApiError(whyNoRecording(request));
    const response = await call(`data/recording/${number}`, {});
    hint.replaceChildren(...prose(`To see it before and after its repairs, run \`weir replay ${file}\`.`));
    return save(await response.blob(), file);
  }

  const buttons = [
    action("Copy link", () => copy(location.href), complaint),
    capture && action("Copy as curl", asCurl, complaint),
    capture && action("Download recording", download, complaint),
  ];
  return h("div.handover", h("div.actions", buttons), complaint, hint);
}

function whyNoRecording({ attempts }) {
  if (!attempts.length) return "No backend was called, so there is no reply to replay.";
  if (attempts.some((each) => each.resumed_after != null)) return "A stream that was resumed cannot be replayed.";
  return "Only a chat, completion or embedding of up to 2 MiB that reached a real backend can be downloaded.";
}
