// Undoing the last change, or any earlier one.

import { closeButton, openDialog } from "./dialogs.js";
import { button, fill, h, notice } from "./dom.js";
import { get } from "./server.js";
import { change, project } from "./state.js";
import { toast } from "./toasts.js";
import { amount } from "./words.js";

let queue = Promise.resolve();

/** Keys come faster than files move, so changes wait their turn. */
export function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

/** Makes a change, and offers to take it back. */
export async function changeWithUndo(path, json) {
  const answer = await inTurn(() => change(path, json));
  const made = answer.project.last;
  if (made) toast(`${made.text}.`, button("", "Undo", () => inTurn(() => undo(made))));
  return answer;
}

export const undoLast = () => inTurn(() => project.last && undo(project.last));

async function undo({ id, text }) {
  const { missing } = await change("/undo", { id });
  toast(`Undone: ${text}.${missing ? ` ${amount(missing, "file")} had moved since, and stayed put.` : ""}`);
}

export async function showHistory() {
  const [list, reason] = [h("ul.history"), h("div")];
  const takeBack = (entry) => inTurn(() => undo(entry)).then(show, (error) => fill(reason, notice("bad", error.message)));
  async function show() {
    const changes = await get("/changes");
    const when = (id) => new Date(id / 1e6).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const row = (entry) => h("li", h("span", entry.text, h("small", when(entry.id))), button("", "Undo", () => takeBack(entry)));
    fill(list, changes.map(row), !changes.length && h("li.quiet", "Nothing has been changed yet."));
  }
  await show();
  const about = h("p.quiet", "Any change can be undone, also after a restart. Removed photos are kept, out of sight, in the project’s folder.");
  openDialog("History", [about, reason, list, h("div.row.end", closeButton())]);
}
