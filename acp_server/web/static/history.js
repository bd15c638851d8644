// The list of past decisions.

import { historyHtml } from "./server.js";

const list = document.getElementById("history");
const filter = document.getElementById("filter");
let latestRequest = 0;

function showTimes() {
  for (const time of list.querySelectorAll("time")) {
    const date = new Date(time.dataset.at * 1000);
    const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
    time.textContent = date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
  }
}

/** Rows that are still there are left alone, so they stay open and keep the focus. */
export async function refreshHistory() {
  const request = ++latestRequest;
  const html = await historyHtml(filter.value).catch(() => null); // the event stream reports outages
  if (html === null || request !== latestRequest) return;
  const rows = [...document.createRange().createContextualFragment(html).children];
  const wanted = new Set(rows.map((row) => row.id));
  for (const row of [...list.children]) if (!wanted.has(row.id)) row.remove();
  rows.forEach((row, index) => {
    if (!document.getElementById(row.id)) list.insertBefore(row, list.children[index] ?? null);
  });
  showTimes();
}

filter.onchange = refreshHistory;
showTimes();
