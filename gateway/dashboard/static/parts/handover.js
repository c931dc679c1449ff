// The ways to hand a request to someone else: its link, a curl command, and a recording for `weir replay`.

import { ApiError, download, get } from "../lib/api.js";
import { curl, isSafeToPaste } from "../lib/curl.js";
import { h, prose } from "../lib/dom.js";
import { action, complaintLine, copy, save } from "./actions.js";

export const copyLink = (complaint) => action("Copy link", () => copy(location.href), complaint);

export function handover(request) {
  const { number, capture } = request;
  const complaint = complaintLine();
  const hint = h("p.footnote", capture && !capture.has_recording && whyNoRecording(request));
  let wire = null;

  async function copyCurl() {
    wire ??= await get(`wire/${number}`);
    const obstacle = whyNoCurl(wire, request);
    if (obstacle) throw new ApiError(obstacle);
    const target = wire.target === "/ui/playground" ? "/v1/chat/completions" : wire.target;
    return copy(curl(wire.method, target, wire.body.text));
  }

  async function saveRecording() {
    const recording = await download(`recording/${number}`);
    const file = `weir-request-${number}.json`;
    hint.replaceChildren(...prose(`To see it before and after its repairs, run \`weir replay ${file}\`.`));
    return save(recording, file);
  }

  const buttons = [
    copyLink(complaint),
    capture && action("Copy as curl", copyCurl, complaint),
    capture?.has_recording && action("Download recording", saveRecording, complaint),
  ];
  return h("div.handover", h("div.actions", buttons), complaint, hint);
}

function whyNoCurl({ method, content_type: contentType, body }, { attempts, outcome }) {
  if (contentType === "multipart/form-data") return "This request is a form, and a command cannot hold its files.";
  if (!body.whole) return "This request's body is too large to keep whole, so it cannot be sent again.";
  if (!body.is_utf8 || !isSafeToPaste(body.text)) return "This request's body is not JSON text.";
  const wasRefusedUnread = method === "POST" && !body.text && !attempts.length && outcome !== "ok";
  if (wasRefusedUnread) return "weir read no body of this request, so there is nothing to send again.";
  return null;
}

function whyNoRecording({ attempts }) {
  if (!attempts.length) return "There is no recording to download, since no backend was called.";
  if (attempts.some((each) => each.resumed_after != null)) return "A resumed stream has no recording to download.";
  return "Only a chat, completion or embedding of up to 2 MiB that reached a real backend has a recording to download.";
}
