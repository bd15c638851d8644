// Calls to `sayso web`, and its clock.

const token = new URLSearchParams(location.search).get("token");
const RETRY_MS = 1000;
const SILENCE_MS = 30000;
let clockOffset = 0;

const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

/** Seconds since the epoch, as the machine that keeps the deadlines has them. */
export const now = () => Date.now() / 1000 + clockOffset;

export async function historyHtml(outcome) {
  const response = await fetch(address("/history", { outcome }));
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

/** Resolves to `{status, message}`, even when the server cannot be reached. */
export async function submit(id, submission) {
  try {
    const response = await fetch(address(`/prompts/${id}`), { method: "POST", body: JSON.stringify(submission) });
    const isReceipt = response.headers.get("content-type") === "application/json";
    return isReceipt ? await response.json() : { status: "failed", message: await response.text() };
  } catch {
    return { status: "failed", message: "Sayso did not confirm this answer. Check the connection and try again." };
  }
}

/** Passes each event to the handler of its name, and keeps reconnecting. `lost` gets the reason. */
export function follow(handlers, lost) {
  const source = new EventSource(address("/events"));
  let watchdog;
  const reconnect = (reason) => {
    source.close();
    clearTimeout(watchdog);
    lost(reason);
    setTimeout(() => follow(handlers, lost), RETRY_MS);
  };
  const expectMore = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => reconnect("Sayso has gone quiet. Reconnecting."), SILENCE_MS);
  };
  const all = { heartbeat() {}, problem: ({ message }) => reconnect(message), ...handlers };
  for (const [name, handle] of Object.entries(all)) {
    source.addEventListener(name, (event) => {
      const data = JSON.parse(event.data);
      clockOffset = data.now - Date.now() / 1000;
      expectMore();
      handle(data);
    });
  }
  source.onerror = () =>
    reconnect(
      source.readyState === EventSource.CLOSED
        ? "This address no longer works. Open the one that “sayso web” printed last."
        : "Cannot reach Sayso, so this page may be out of date. Is “sayso web” still running?",
    );
  expectMore();
}
