// Questions that need an answer before anything else.

import { button, fill, h, named, notice } from "./dom.js";
import { project } from "./state.js";
import { PILE, shelfTitle } from "./words.js";

export function openDialog(title, content, selector = "") {
  const dialog = h(`dialog${selector}`, { "aria-label": title }, h("h2", title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeButton = (text = "Close", selector = "") => button(selector, text, (event) => event.target.closest("dialog").close());

/** Stays open, with the reason, for as long as `submit` refuses the name. */
export function askName({ title, label, hint, action, value = "", submit }) {
  const input = h("input", { type: "text", value, autocomplete: "off", autofocus: true });
  const reason = h("div");
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await submit(input.value);
      dialog.close();
    } catch (error) {
      fill(reason, notice("bad", error.message));
      input.focus();
    }
  };
  const buttons = h("div.row.end", closeButton("Cancel"), h("button.primary", action));
  const dialog = openDialog(title, h("form.stack", { onsubmit }, h("label.field", label, input), hint && h("p.quiet", hint), reason, buttons));
  input.select();
}

export function confirm(title, text, action, onYes) {
  const yes = button(".primary", action, () => {
    dialog.close();
    onYes();
  });
  const dialog = openDialog(title, [h("p", text), h("div.row.end", closeButton("Cancel"), yes)]);
}

/** Typing narrows the list, and Enter takes the first that is left. */
export function chooseShelf(title, { except, pile = false }, onChosen) {
  const names = project.classes.map((each) => each.name).concat(pile ? [PILE] : []).filter((name) => name !== except);
  const list = h("div.choices");
  const input = h("input", { type: "search", placeholder: "Type to find a class", "aria-label": "Find a class", oninput: show });
  const choose = (name) => {
    dialog.close();
    onChosen(name);
  };
  function show() {
    const typed = input.value.trim().toLowerCase();
    const rank = (name) => (shelfTitle(name).toLowerCase() === typed ? 0 : 1);
    const left = names.filter((name) => shelfTitle(name).toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b));
    fill(list, left.map((name) => button("", named(shelfTitle(name)), () => choose(name))), !left.length && h("p.quiet", "No class fits."));
  }
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) list.querySelector("button")?.click();
  };
  show();
  const dialog = openDialog(title, h("form.stack", { onsubmit }, input, list, h("div.row.end", closeButton("Cancel"))));
}
