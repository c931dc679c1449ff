// A request as a command for a POSIX shell. It never holds a key, but reads one from `$WEIR_KEY`.

import { about, address } from "./about.js";

/** Linux takes no argument over 128 KiB, and a character is up to three bytes. The built-in `printf` has no limit. */
const LONGEST_ARGUMENT = 40_000;

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A terminal would obey a control character as it was pasted. */
export const isSafeToPaste = (text) => !/[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/.test(text);

/** `target` is a path and a query, escaped as in a URL. */
export function curl(method, target, body) {
  const { url, socket } = address();
  const lines = [`curl -sSN ${quoted(url + target)}`];
  if (method === "HEAD") lines.push("--head");
  else if (method !== (body ? "POST" : "GET")) lines.push(`-X ${quoted(method)}`);
  if (socket) lines.push(`--unix-socket ${quoted(socket)}`);
  if (about.asks_for_keys) lines.push('-H "Authorization: Bearer $WEIR_KEY"');
  if (body) lines.push("-H 'Content-Type: application/json'");
  if (body.length > LONGEST_ARGUMENT) {
    lines.unshift(`printf %s ${quoted(body)} |`);
    lines.push("--data-binary @-");
  } else if (body) {
    lines.push(`--data-raw ${quoted(body)}`);
  }
  return lines.join(" \\\n  ");
}
