// Keeps the list of cards in step with the server, and handles clicks and keys.

import { end, keepOneAnswer, send, tick } from "./card.js";
import { refreshHistory } from "./history.js";
import { announce, withdraw } from "./notify.js";
import { follow } from "./server.js";

const STEADY_MS = 600;
const TOAST_MS = 6000;
const byId = (id) => document.getElementById(id);
const list = byId("cards");
const openCards = () => [...list.querySelectorAll(".card:not(.ended)")];
const answersUnderWay = new Map();
let steadyTimer, toastTimer;

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), TOAST_MS);
}

function showConnection(problem) {
  document.body.classList.toggle("live", !problem);
  byId("connection").textContent = problem ? "Offline" : "Live";
  byId("problem").hidden = !problem;
  if (byId("problem").textContent !== problem) byId("problem").textContent = problem;
}

/** When cards move, a click meant for one must not approve the one that slid under the pointer. */
function holdApprovals() {
  const buttons = list.querySelectorAll(".approval button[value]:not([value=deny])");
  for (const button of buttons) button.ariaDisabled = "true";
  clearTimeout(steadyTimer);
  steadyTimer = setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), STEADY_MS);
}

async function close(card, summary) {
  withdraw(card);
  const receipt = await answersUnderWay.get(card.id);
  answersUnderWay.delete(card.id);
  if (!card.isConnected || card.classList.contains("ended")) return;
  const hadFocus = card.contains(document.activeElement);
  end(card, summary);
  // Never the next card: keys meant for this one would answer it.
  if (hadFocus && !card.isConnected) byId("waiting-title").focus({ preventScroll: true });
  toast(receipt?.status === "late" ? receipt.message : `${summary} · ${card.ariaLabel}`);
}

function showPending({ cards, ended }) {
  showConnection("");
  const pending = new Set(cards.map((card) => card.id));
  for (const card of openCards()) if (!pending.has(card.id)) close(card, ended[card.id] ?? "No longer waiting");
  for (const { id, html } of cards) {
    if (byId(id)) continue;
    list.insertAdjacentHTML("beforeend", html);
    tick(byId(id));
    announce(byId(id));
  }
  byId("count").textContent = cards.length || "";
  document.title = cards.length ? `(${cards.length}) Sayso` : "Sayso";
}

list.addEventListener("input", (event) => keepOneAnswer(event.target));

list.addEventListener("submit", (event) => {
  event.preventDefault();
  const [card, button] = [event.target.closest(".card"), event.submitter];
  if (!button || button.ariaDisabled || card.ariaBusy || card.classList.contains("taken")) return;
  answersUnderWay.set(card.id, send(card, button.value));
});

document.addEventListener("keydown", (event) => {
  const card = event.target.closest(".card");
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) card?.querySelector("[value=answer]")?.click();
  const step = { j: 1, k: -1 }[event.key];
  const isTyping = event.target.matches("textarea, select, [name=reason]");
  if (!step || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const cards = openCards();
  (card ? cards[cards.indexOf(card) + step] : cards.at(step > 0 ? 0 : -1))?.focus();
});

new MutationObserver(holdApprovals).observe(list, { childList: true });
new ResizeObserver(holdApprovals).observe(list);
setInterval(() => openCards().forEach(tick), 250);
follow({ pending: showPending, history: refreshHistory }, showConnection);
