// What weir last said of itself: `{ user, models, asks_for_keys, api }`.

import { get } from "./api.js";

const EVERY_ADDRESS = /^(0\.0\.0\.0|\[::\])(?=:)/;

export const about = {};

export async function learnAbout() {
  Object.assign(about, await get("about"));
}

/** How a client reaches weir: its `url`, with no closing slash, and the `socket` if it listens on a file. */
export function address() {
  if (!about.api) return { url: new URL("../../..", import.meta.url).href.replace(/\/$/, "") };
  const { listen, tls } = about.api;
  const scheme = tls ? "https" : "http";
  if (listen.startsWith("unix:")) return { url: `${scheme}://localhost`, socket: listen.slice("unix:".length) };
  return { url: `${scheme}://${listen.replace(EVERY_ADDRESS, location.hostname)}` };
}
