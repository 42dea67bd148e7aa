// Single keys for decisions, and guards against clicks and keys that nobody meant.

import { h } from "./dom.js";

const CAPTIONS = { Enter: "Enter", Delete: "Del", ArrowRight: "→", ArrowLeft: "←" };

export const keyCap = (key) => h("kbd", { "aria-hidden": "true" }, CAPTIONS[key] ?? key.toUpperCase());

/** A button that its key presses too, while it is on the page. */
export function keyButton(selector, key, content, onclick, properties = {}) {
  const shortcut = { "aria-keyshortcuts": key };
  return h(`button${selector}`, { type: "button", onclick, ...shortcut, ...properties }, h("span", content), key && keyCap(key));
}

function keyOf(event) {
  // By position, since some keyboards need Shift for digits. A Mac's delete key is Backspace.
  const key = event.code.match(/^Digit(\d)$/)?.[1] ?? (event.key === "Backspace" ? "Delete" : event.key);
  const name = key.length === 1 ? key.toLowerCase() : key;
  return event.ctrlKey || event.metaKey ? `Control+${event.shiftKey ? "Shift+" : ""}${name}` : name;
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input:not([type=checkbox], [type=radio]), select, textarea");
  const isPressing = event.key === "Enter" && event.target.closest("a, button, summary");
  if (event.defaultPrevented || event.altKey || isTyping || isPressing) return;
  const scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
  const key = keyOf(event);
  const target = [...scope.querySelectorAll("[aria-keyshortcuts]")].find((each) => each.getAttribute("aria-keyshortcuts").split(" ").includes(key));
  if (!target || target.closest("[inert]")) return;
  event.preventDefault();
  // A key that is held down must not decide about photos that nobody has seen.
  if (!event.repeat || key.startsWith("Arrow")) target.click();
});

// The second half of a double click would land on whatever has taken the button's place.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button:not([aria-keyshortcuts^=Arrow]), a.button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

// A button that kept the focus after a click would take the next Enter.
addEventListener("mousedown", (event) => {
  if (event.target.closest("button") && !event.target.closest("dialog")) event.preventDefault();
});
