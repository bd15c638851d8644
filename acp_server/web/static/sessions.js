// The live sessions: what each is doing, and the form to retry, continue or stop it.

import { restoreDraft, saveDraft } from "./drafts.js";
import { showTimes } from "./history.js";
import { announce, withdraw } from "./notify.js";
import { newKey, post } from "./server.js";
import { steadily } from "./steady.js";
import { expectCard } from "./waiting.js";

const list = document.getElementById("sessions");
const empty = document.getElementById("empty");
const usualHeadline = empty.querySelector("strong").textContent;
const shown = new Map();
const parse = (html) => document.createRange().createContextualFragment(html).firstElementChild;

class Session {
  /** The last request that got no reply. Sent again with the same key, it is taken only once. */
  #unconfirmed;

  constructor(html) {
    this.element = parse(html);
    this.html = html;
    this.id = this.element.dataset.session;
    this.field = this.element.querySelector("textarea");
    this.#unconfirmed = restoreDraft(`session ${this.id}`, this.element);
    this.field.oninput = () => this.#save();
    this.field.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) this.#send("send");
    };
    this.element.onsubmit = (event) => {
      event.preventDefault();
      this.#send(event.submitter.value);
    };
  }

  get needsPerson() {
    return this.element.matches(".stalled, .failed");
  }

  update(html) {
    if (html === this.html) return;
    const [fresh, neededPerson] = [parse(html), this.needsPerson];
    this.html = html;
    this.element.className = fresh.className;
    this.element.dataset.title = fresh.dataset.title;
    this.element.querySelector(".status").replaceWith(fresh.querySelector(".status"));
    const parts = this.element.querySelectorAll("form *");
    fresh.querySelectorAll("form *").forEach((part, index) => {
      for (const name of ["hidden", "disabled"]) parts[index].toggleAttribute(name, part.hasAttribute(name));
    });
    if (!this.needsPerson) withdraw(this.id);
    else if (!neededPerson) announce(this.id, "A Sayso session has stopped, and needs you", this.element);
  }

  /** A session that was closed keeps its place, and any words that were typed for it. */
  close() {
    this.html = "";
    this.element.className = "session closed";
    this.element.querySelector(".kind").textContent = "Closed";
    for (const button of this.element.querySelectorAll("button")) button.disabled = true;
    withdraw(this.id);
  }

  #save() {
    saveDraft(`session ${this.id}`, this.element, this.#unconfirmed);
  }

  #say(text) {
    steadily(() => (this.element.querySelector(".receipt").textContent = text));
  }

  async #send(action) {
    const text = action === "send" ? this.field.value.trim() : "";
    if (this.element.ariaBusy && action !== "stop") return;
    if (action === "send" && !text) return this.field.focus();
    const isRepeat = action === "send" && this.#unconfirmed?.text === text;
    const request = isRepeat ? this.#unconfirmed : { session_id: this.id, action, text, key: newKey() };
    if (action === "send") this.#unconfirmed = request;
    if (action === "retry") expectCard();
    this.#save();
    this.element.ariaBusy = "true";
    this.#say("Sending…");
    const receipt = await post("/sessions", request);
    this.element.ariaBusy = null;
    if (receipt.status === "unconfirmed") {
      const advice = action === "send" ? "Press Send again: it is taken only once." : "It may have arrived.";
      return this.#say(`Sayso did not confirm this. ${advice}`);
    }
    if (action === "send") this.#unconfirmed = undefined;
    if (receipt.status === "accepted" && text && this.field.value.trim() === text) steadily(() => (this.field.value = ""));
    this.#save();
    this.#say(receipt.message);
  }
}

/** Removes the closed sessions that hold no draft. */
function clearClosed() {
  for (const [id, session] of shown) {
    if (session.html || session.field.value.trim()) continue;
    session.element.remove();
    shown.delete(id);
  }
}

/** Handles the event `sessions`. One that is on the page keeps its place, and a new one goes last. */
export function showSessions({ sessions }) {
  steadily(() => {
    for (const [id, session] of shown) if (!sessions.some((live) => live.id === id)) session.close();
    for (const { id, html } of sessions) {
      if (shown.has(id)) shown.get(id).update(html);
      else list.append(shown.set(id, new Session(html)).get(id).element);
    }
    if (document.hidden || !list.matches(":hover")) clearClosed();
    showTimes(list);
    const stopped = [...shown.values()].filter((session) => session.needsPerson).length;
    const headline = stopped === 1 ? "A session has stopped, and needs you" : `${stopped} sessions have stopped, and need you`;
    empty.querySelector("strong").textContent = stopped ? headline : usualHeadline;
    empty.classList.toggle("needed", stopped > 0);
  });
}
