// Browser notifications, for prompts that arrive while the person looks elsewhere.

const button = document.getElementById("notify");
const shown = new Map();
const permission = () => window.Notification?.permission;

button.hidden = permission() !== "default";
button.onclick = async () => {
  await Notification.requestPermission();
  button.hidden = permission() !== "default";
};

export function announce(card) {
  if (permission() !== "granted" || document.hasFocus()) return;
  const left = card.querySelector("[role=timer]").textContent;
  const options = { body: card.ariaLabel, tag: card.id, icon: "/static/icon.svg", requireInteraction: true };
  try {
    shown.set(card.id, new Notification(`Sayso is waiting for you (${left} left)`, options));
  } catch {
    return; // Phones allow notifications only from a service worker.
  }
  shown.get(card.id).onclick = () => {
    window.focus();
    card.focus();
  };
}

export function withdraw(card) {
  shown.get(card.id)?.close();
  shown.delete(card.id);
}
