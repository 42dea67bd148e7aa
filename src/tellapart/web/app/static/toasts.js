// One short message at a time, at the foot of the page. An error stays until it is closed or replaced.

import { button, fill, h } from "./dom.js";

const MILLISECONDS_SHOWN = 6000;
const place = document.getElementById("toasts");
let timer = null;

export function clearToast() {
  clearTimeout(timer);
  fill(place);
}

export function toast(text, action) {
  clearToast();
  fill(place, h("div.toast", h("span", text), action));
  timer = setTimeout(clearToast, MILLISECONDS_SHOWN);
}

export function complain(error) {
  if (error.name === "AbortError") return;
  clearToast();
  fill(place, h("div.toast.bad", { role: "alert" }, h("span", error.message), button("", "Close", clearToast)));
}
