// Calls to `sayso web`, and its clock.

export const token = new URLSearchParams(location.search).get("token");
// A request that hangs would keep one of the browser's six connections for good.
const PATIENCE_MS = 15000;
let clockOffset = 0;

export const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

/** Seconds since the epoch, as the machine that keeps the deadlines has them. */
export const now = () => Date.now() / 1000 + clockOffset;

export function setClock(serverTime) {
  clockOffset = serverTime - Date.now() / 1000;
}

/** A name for one thing that is sent. `crypto.randomUUID` is missing on plain HTTP. */
export function newKey() {
  return Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Resolves to the response, or to nothing if there is none. The stream of events reports outages. */
export async function get(path, query) {
  try {
    const response = await fetch(address(path, query), { signal: AbortSignal.timeout(PATIENCE_MS) });
    return { status: response.status, text: await response.text() };
  } catch {
    return undefined;
  }
}

/** Resolves to `{status, message}`. The status "unconfirmed" means that it may or may not have arrived. */
export async function post(path, body, abort = new AbortController()) {
  const timer = setTimeout(() => abort.abort(), PATIENCE_MS);
  try {
    const response = await fetch(address(path), { method: "POST", body: JSON.stringify(body), signal: abort.signal });
    if (response.headers.get("content-type") === "application/json") return await response.json();
    // A reply that was cut short, or a proxy's 502, says nothing about what Sayso did.
    const isRefusal = [401, 403].includes(response.status);
    return { status: isRefusal ? "invalid" : "unconfirmed", message: await response.text() };
  } catch {
    return { status: "unconfirmed" };
  } finally {
    clearTimeout(timer);
  }
}
