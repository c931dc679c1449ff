// Calls to weir. The admin key lasts as long as the tab.

const ROOT = new URL("../../", import.meta.url);
const PATIENCE = 15_000;

export class ApiError extends Error {
  constructor(message, status = 0, code = "") {
    super(message);
    Object.assign(this, { status, code, shutsOut: status === 401 || status === 403 });
  }
}

export const setKey = (key) => sessionStorage.setItem("weir-key", key);

/** Resolves to a response with a good status. */
export async function call(path, { headers, key = sessionStorage.getItem("weir-key"), ...options }) {
  if (key && !/^[!-~]+$/.test(key)) throw new ApiError("A key has only visible ASCII characters.", 401);
  const signed = key ? { ...headers, Authorization: `Bearer ${key}` } : headers;
  const response = await fetch(new URL(path, ROOT), { headers: signed, ...options }).catch(unreachable);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(error?.message ?? `weir cannot be reached (${response.status}).`, response.status, error?.code);
}

export async function get(path, query = {}) {
  const response = await call(`data/${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE) });
  return response.json().catch(unreachable);
}

export const post = (path) => call(`data/${path}`, { method: "POST", signal: AbortSignal.timeout(PATIENCE) });

/** The values of a stream of server-sent events. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

function unreachable() {
  throw new ApiError("weir is not answering.");
}
