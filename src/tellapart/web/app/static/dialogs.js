// Questions that need an answer before anything else.

import { button, fill, h, named, notice } from "./dom.js";
import { project } from "./state.js";
import { PILE, quoted, shelfTitle } from "./words.js";

export function openDialog(title, content, selector = "") {
  const dialog = h(`dialog${selector}`, { "aria-label": title }, h("h2", title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const closeButton = (text = "Close", selector = "") => button(selector, text, (event) => event.target.closest("dialog").close());

/** Stays open, with the reason, for as long as `submit` refuses what is in the `input`. */
export function askFor(input, { title, label, hint, action, submit }, ...more) {
  const reason = h("div");
  let isBusy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    try {
      await submit(input.value);
      dialog.close();
    } catch (error) {
      fill(reason, notice("bad", error.message));
      input.focus();
    }
    isBusy = false;
  };
  const buttons = h("div.row.end", closeButton("Cancel"), h("button.primary", action));
  const dialog = openDialog(title, h("form.stack", { onsubmit }, h("label.field", label, input), more, hint && h("p.quiet", hint), reason, buttons));
  input.focus();
  input.select();
}

/** The `offered` names are a click away. */
export function askName({ value = "", offered = [], ...question }) {
  const input = h("input", { type: "text", value, autocomplete: "off" });
  const take = (name) => {
    input.value = name;
    input.form.requestSubmit();
  };
  askFor(input, question, offered.length > 0 && h("div.row.offered", offered.map((name) => button("", named(name), () => take(name)))));
}

export function confirm(title, text, action, onYes) {
  const yes = button(".primary", action, () => {
    dialog.close();
    onYes();
  });
  const dialog = openDialog(title, [h("p", text), h("div.row.end", closeButton("Cancel"), yes)]);
}

/** Typing narrows the list, and Enter takes the first that is left. With `future` names, any new one will do too. */
export function chooseShelf(title, { except, pile = false, future }, onChosen) {
  const names = [...new Set([...project.classes.map((each) => each.name), ...(future ?? []), ...(pile ? [PILE] : [])])].filter((name) => name !== except);
  const list = h("div.choices");
  const input = h("input", { type: "search", placeholder: future ? "Type a class, or a new name" : "Type to find a class", "aria-label": "Find a class", oninput: show });
  const choose = (name) => {
    dialog.close();
    onChosen(name);
  };
  function show() {
    const typed = input.value.trim().toLowerCase();
    const rank = (name) => (shelfTitle(name).toLowerCase() === typed ? 0 : 1);
    const left = names.filter((name) => shelfTitle(name).toLowerCase().includes(typed)).sort((a, b) => rank(a) - rank(b));
    const fresh = future && typed && left.every(rank) && button("", h("span", "New class ", named(quoted(input.value.trim()))), () => choose(input.value));
    fill(list, left.map((name) => button("", named(shelfTitle(name)), () => choose(name))), fresh || (!left.length && h("p.quiet", future ? "There are no classes yet." : "No class fits.")));
  }
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) list.querySelector("button")?.click();
  };
  show();
  const dialog = openDialog(title, h("form.stack", { onsubmit }, input, list, h("div.row.end", closeButton("Cancel"))));
}
