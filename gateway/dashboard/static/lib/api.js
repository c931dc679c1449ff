// Calls to weir. The admin key lasts as long as the tab.

const ROOT = new URL("../../", import.meta.url);
const TIMEOUT_MS = 15_000;
const STORED_KEY = "weir-key";

/** A failure whose message is for the operator to read. */
export class ApiError extends Error {
  constructor(message, status = 0, code = "") {
    super(message);
    this.status = status;
    this.code = code;
    this.needsKey = status === 401 || status === 403;
  }
}

export const setKey = (key) => sessionStorage.setItem(STORED_KEY, key);

/** Resolves to a response with a good status. */
export async function call(path, { headers, key = sessionStorage.getItem(STORED_KEY), ...options } = {}) {
  if (key && !/^[!-~]+$/.test(key)) throw new ApiError("A key has only visible ASCII characters.", 401);
  if (key) headers = { ...headers, Authorization: `Bearer ${key}` };
  const response = await fetch(new URL(path, ROOT), { headers, ...options }).catch(unreachable);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error?.message ?? `weir cannot be reached (${response.status}).`, response.status, error?.code);
}

export async function get(path, query = {}) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await call(`data/${path}?${new URLSearchParams(query)}`, { signal });
  return response.json().catch(unreachable);
}

export const post = (path) => call(`data/${path}`, { method: "POST", signal: AbortSignal.timeout(TIMEOUT_MS) });

export async function download(path) {
  const response = await call(`data/${path}`);
  return response.blob().catch(unreachable);
}

/** The values of a stream of server-sent events. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  while (true) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (unfinishedLine + value).split("\n");
    unfinishedLine = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: {")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

function unreachable() {
  throw new ApiError("weir is not answering.");
}
