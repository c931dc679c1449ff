// A request as a command for a POSIX shell. It never holds a key, but reads one from `$WEIR_KEY`.

import { about, address } from "./about.js";

/** Linux takes no argument over 128 KiB, and a character is up to three bytes. The built-in `printf` has no limit. */
const LONGEST_ARGUMENT = 40_000;

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** A terminal would obey a control character as it was pasted. */
export const isSafeToPaste = (text) => !/[\0-\x08\x0b\x0c\x0e-\x1f\x7f]/.test(text);

export function curl(path, body) {
  const { url, socket } = address();
  const target = url + path.toWellFormed().split("/").map(encodeURIComponent).join("/");
  const isLong = body.length > LONGEST_ARGUMENT;
  const lines = [
    isLong && `printf %s ${quoted(body)} |`,
    `curl -N ${quoted(target)}`,
    socket && `--unix-socket ${quoted(socket)}`,
    about.asks_for_keys && '-H "Authorization: Bearer $WEIR_KEY"',
    "-H 'Content-Type: application/json'",
    isLong ? "--data-binary @-" : `--data-raw ${quoted(body)}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}
