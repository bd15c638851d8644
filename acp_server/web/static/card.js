// One prompt's card: its countdown, its form and its end.

import { now, submit } from "./server.js";

const URGENT_SECONDS = 30;
const twoDigits = (number) => String(number).padStart(2, "0");

export function tick(card) {
  const left = Math.max(0, card.dataset.expires - now());
  const whole = Math.ceil(left);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const larger = hours ? `${hours}:${twoDigits(minutes)}` : minutes;
  card.querySelector("[role=timer]").textContent = `${larger}:${twoDigits(whole % 60)}`;
  card.querySelector("progress").value = left / card.dataset.window;
  card.classList.toggle("urgent", left < URGENT_SECONDS);
}

/** A question with one answer takes a choice or words: typing drops the choice. */
export function keepOneAnswer(field) {
  const question = field.closest("fieldset:not([data-multiple])");
  if (field.type !== "textarea" || !field.value.trim()) return;
  for (const choice of question?.querySelectorAll(":checked") ?? []) choice.checked = false;
}

function valueOf(question) {
  const picks = [...question.querySelectorAll(":checked")].map((choice) => choice.value);
  const words = question.querySelector("textarea")?.value.trim();
  if (words) picks.push(words);
  return "multiple" in question.dataset ? picks : (picks[0] ?? "");
}

/** Resolves to the receipt, or to nothing if the answer was not sent. */
export async function send(card, reply) {
  const note = card.querySelector(".note");
  const questions = reply === "answer" ? [...card.querySelectorAll("fieldset")] : [];
  const blank = questions.filter((question) => !valueOf(question).length);
  // An empty form is a slip, even if every question is optional. That is what Skip is for.
  const open = blank.find((question) => !("optional" in question.dataset) || blank.length === questions.length);
  note.textContent = open ? "Answer this question, or press Skip." : "";
  if (open) return open.querySelector("input, textarea").focus();

  card.ariaBusy = "true";
  const reason = card.querySelector("[name=reason]")?.value;
  const receipt = await submit(card.id, { digest: card.dataset.digest, reply, values: questions.map(valueOf), reason });
  card.ariaBusy = null;
  card.classList.toggle("taken", receipt.status === "accepted");
  if (receipt.status !== "accepted") note.textContent = receipt.message;
  return receipt;
}

/** Takes the card away. One that holds unsent words stays, so that they can be copied. */
export function end(card, summary) {
  const fields = [...card.querySelectorAll("textarea, [name=reason]")].filter((field) => field.value.trim());
  if (!fields.length || card.classList.contains("taken")) return card.remove();

  card.classList.add("ended");
  for (const field of fields) field.readOnly = true;
  for (const part of card.querySelectorAll("button, .wider, .clock, progress")) part.remove();
  card.querySelector(".note").textContent = `${summary}. What you typed was not used.`;
  const dismiss = Object.assign(document.createElement("button"), { type: "button", textContent: "Dismiss" });
  dismiss.onclick = () => card.remove();
  card.querySelector(".actions").append(dismiss);
}
