// The server's events, over one connection for all the tabs of a browser.
//
// A browser opens at most six connections to a server, so a stream in each tab would leave none for an answer.
// The tab that connected last has the stream, and relays it. Any tab connects when it is opened or brought to
// the front, when the one with the stream leaves, or when it hears nothing for a while.

import { address, newKey, setClock, token } from "./server.js";

const EVENTS = ["pending", "sessions", "history", "heartbeat", "problem"];
const RETRY_MS = 1000;
const SILENCE_MS = 10000;
const UNREACHABLE = "Cannot reach Sayso, so this page may be out of date. Is “sayso web” still running?";
const REFUSED = "This address no longer works. Open the one that “sayso web” printed last.";

/** Passes each event to the handler of its name, and keeps reconnecting. `problem` also hears of outages. */
export function follow(handlers) {
  const tabs = new BroadcastChannel(`sayso ${token}`);
  const tab = newKey();
  let source, timer;
  // Of two tabs that connect at once, the one with the greater claim keeps its stream.
  let claim = "";

  function handle(name, data) {
    if (data.now) setClock(data.now);
    handlers[name](data);
    if (name === "problem" && source) schedule(connect, RETRY_MS);
    else schedule(reconnectAfterSilence, SILENCE_MS);
  }

  function schedule(next, delay) {
    clearTimeout(timer);
    timer = setTimeout(next, delay);
  }

  function relay(name, data) {
    if (name === "problem") source?.close();
    tabs.postMessage({ name, data });
    handle(name, data);
  }

  function reconnectAfterSilence() {
    handlers.problem({ message: "Sayso has gone quiet. Reconnecting." });
    connect();
  }

  function connect() {
    claim = `${Date.now()} ${tab}`;
    tabs.postMessage({ claim });
    openStream();
  }

  function openStream() {
    source?.close();
    const opened = (source = new EventSource(address("/events", { tab })));
    for (const name of EVENTS) opened.addEventListener(name, (event) => relay(name, JSON.parse(event.data)));
    opened.onerror = async () => {
      const gotReply = opened.readyState === EventSource.CLOSED;
      opened.close();
      // A tunnel also replies, with 502, while Sayso restarts.
      const status = gotReply && (await fetch(address("/history", { rows: 0 })).catch(() => ({}))).status;
      if (source === opened) relay("problem", { message: status === 401 ? REFUSED : UNREACHABLE });
    };
    schedule(reconnectAfterSilence, SILENCE_MS);
  }

  function leave() {
    source?.close();
    source = undefined;
    navigator.sendBeacon(address("/leave", { tab }));
  }

  tabs.onmessage = ({ data: message }) => {
    if (message.name) {
      if (!source) handle(message.name, message.data);
    } else if (message.vacated) connect();
    // The other tab has missed the start of this stream, so this one starts again. It keeps its claim,
    // because tabs that answered claims with new ones would outbid each other without end.
    else if (source && message.claim < claim) openStream();
    else if (source) leave();
  };
  addEventListener("pagehide", () => {
    if (source) tabs.postMessage({ vacated: true });
    clearTimeout(timer);
    leave();
  });
  addEventListener("pageshow", (event) => event.persisted && connect());
  addEventListener("online", connect);
  document.addEventListener("visibilitychange", () => !document.hidden && connect());
  connect();
}
