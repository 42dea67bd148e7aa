// Undoing and redoing the last change, or any earlier one.

import { closeButton, openDialog } from "./dialogs.js";
import { button, fill, h, notice } from "./dom.js";
import { whileStaying } from "./files.js";
import { get } from "./server.js";
import { change, project } from "./state.js";
import { toast } from "./toasts.js";

let queue = Promise.resolve();

/** Keys come faster than files move, so changes wait their turn. */
export function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return whileStaying(result);
}

export const offerUndo = (made, text = `${made.text}.`) => toast(text, button("", "Undo", () => inTurn(() => undo(made))));

/** Makes a change, and offers to take it back. */
export async function changeWithUndo(path, json) {
  const answer = await inTurn(() => change(path, json));
  if (answer.project.last) offerUndo(answer.project.last);
  return answer;
}

export const undoLast = () => inTurn(() => project.last && undo(project.last));
export const redoLast = () => inTurn(() => project.redo && redo(project.redo));

async function undo(entry) {
  await change("/undo", { id: entry.id });
  toast(`Undone: ${entry.text}.`, button("", "Redo", () => inTurn(() => redo(entry))));
}

async function redo(entry) {
  await change("/redo", { id: entry.id });
  offerUndo(entry, `Redone: ${entry.text}.`);
}

export async function showHistory() {
  const [list, reason] = [h("ul.history"), h("div")];
  function row({ isUndone, ...entry }) {
    const when = new Date(entry.milliseconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const act = () => inTurn(() => (isUndone ? redo : undo)(entry)).then(show, (error) => fill(reason, notice("bad", error.message)));
    return h("li", h("span", h(isUndone ? "s.quiet" : "span", entry.text), h("small", when)), button("", isUndone ? "Redo" : "Undo", act));
  }
  async function show() {
    const [done, undone] = await Promise.all([get("/changes"), get("/changes", { undone: true })]);
    const changes = [...done, ...undone.map((entry) => ({ ...entry, isUndone: true }))].sort((a, b) => b.milliseconds - a.milliseconds);
    fill(reason);
    fill(list, changes.map(row), !changes.length && h("li.quiet", "Nothing has been changed yet."));
  }
  await show();
  const about = h("p.quiet", "Changes can be undone and redone, also after a restart. Removed photos are kept, out of sight, in the project’s folder.");
  openDialog("History", [about, reason, list, h("div.row.end", closeButton())]);
}
