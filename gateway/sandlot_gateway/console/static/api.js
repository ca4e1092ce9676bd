// Calls to the gateway. The key lives in this tab's sessionStorage, and travels only in a header.

const KEY = "sandlot.key";
const TICKET_SECONDS = 12 * 3600;
const DEFAULT_RETRY_SECONDS = 5;

export const session = Object.assign(new EventTarget(), {
  key: () => sessionStorage.getItem(KEY),
  keep: (key) => sessionStorage.setItem(KEY, key),
  forget: () => sessionStorage.clear(),
});

export class Problem extends Error {
  constructor(message, details = {}) {
    super(message);
    Object.assign(this, details);
  }
}

/** The Response, if it is a success. A refusal of the kept key also raises `refused` on `session`. */
export async function request(method, path, { query, json, body, headers, signal, key = session.key() } = {}) {
  const url = `api/v1${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const options = { method, signal, cache: "no-store", body: json ? JSON.stringify(json) : body };
  const reply = await reaching(fetch(url, { ...options, headers: { ...headers, ...(key && bearer(key)) } }));
  if (reply.ok) return reply;
  const { detail, code } = await reply.json().catch(() => ({}));
  if (reply.status === 401 && key && key === session.key()) session.dispatchEvent(new Event("refused"));
  const retrySeconds = reply.status === 429 ? Number(reply.headers.get("Retry-After")) || DEFAULT_RETRY_SECONDS : 0;
  throw new Problem(detail ?? `The gateway answered ${reply.status}.`, { status: reply.status, code, retrySeconds });
}

export async function call(method, path, { parse = JSON.parse, ...options } = {}) {
  const reply = await request(method, path, options);
  return reply.status === 204 ? null : reaching(reply.text().then(parse));
}

/**
 * As JSON.parse, but a number that JavaScript would write otherwise, such as 2**64 + 1 or 1.0, becomes an object that
 * JSON.stringify writes as it came. A browser that cannot do this marks the integers that it has rounded.
 */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => {
    if (typeof value !== "number") return value;
    if (!JSON.rawJSON) return Math.abs(value) > Number.MAX_SAFE_INTEGER ? `about ${value}` : value;
    return String(value) === context.source ? value : JSON.rawJSON(context.source);
  });
}

/** The value of a number from `parseExactly`. */
export const toNumber = (exact) => Number(exact?.rawJSON ?? exact);

/** No more than `most` bytes of a file, since a sandbox can send without end. */
export async function readFile(sandbox, path, most, signal) {
  const reply = await request("GET", `/sandboxes/${sandbox}/files`, { query: { path }, signal });
  const reader = reply.body.getReader();
  const chunks = [];
  for (let size = 0; size <= most; size += chunks.at(-1).length) {
    const { done, value } = await reaching(reader.read());
    if (done) return { blob: new Blob(chunks), isWhole: true };
    chunks.push(value);
  }
  await reader.cancel();
  return { blob: new Blob(chunks).slice(0, most), isWhole: false };
}

/** A ticketed WebSocket URL on this page's own origin, which a proxy in front may have hidden from the gateway. */
export async function socketUrl(sandbox, purpose, signal) {
  const json = { purpose, ttlSeconds: TICKET_SECONDS };
  const { url } = await call("POST", `/sandboxes/${sandbox}/tickets`, { json, signal });
  return new URL(url.slice(url.lastIndexOf(`/s/${sandbox}/t/`) + 1), location.href).href.replace(/^http/, "ws");
}

const bearer = (key) => ({ Authorization: `Bearer ${key}` });

export function reaching(promise) {
  return promise.catch((error) => {
    throw error.name === "AbortError" ? error : new Problem("The gateway does not answer.");
  });
}
