// Connects the parts of the page to the server's events, and moves between the cards by keyboard.

import { refreshHistory } from "./history.js";
import { showSessions } from "./sessions.js";
import { steadily } from "./steady.js";
import { follow } from "./stream.js";
import { openCards, refreshUnsettled, showPending } from "./waiting.js";

const byId = (id) => document.getElementById(id);

function showConnection(problem) {
  steadily(() => document.body.classList.toggle("live", !problem));
  byId("connection").textContent = problem ? "Offline" : "Live";
  byId("problem").hidden = !problem;
  if (byId("problem").textContent !== problem) byId("problem").textContent = problem;
}

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  const isTyping = event.target.matches("textarea, select, [name=reason]");
  if (!step || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const [current, open] = [event.target.closest(".card"), openCards()];
  const cards = [...byId("cards").children].filter((card) => card === current || open.includes(card));
  const next = current ? cards[cards.indexOf(current) + step] : cards.at(step > 0 ? 0 : -1);
  steadily(() => next?.focus());
});

follow({
  pending(event) {
    showConnection("");
    showPending(event);
  },
  sessions: showSessions,
  history: refreshHistory,
  heartbeat: refreshUnsettled,
  problem: ({ message }) => showConnection(message),
});
