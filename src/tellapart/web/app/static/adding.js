// Sends files to the project, shows how far that is, and says what became of each one.

import { closeButton, openDialog } from "./dialogs.js";
import { button, fill, h, named, notice } from "./dom.js";
import { whileStaying } from "./files.js";
import { offerUndo } from "./history.js";
import { ask, get, inProject, post, session } from "./server.js";
import { change, stepLink } from "./state.js";
import { toast } from "./toasts.js";
import { PILE, amount, listed, number, quoted, shelfTitle } from "./words.js";

const AT_ONCE = 4;
const UNREADABLE = "The browser could not read it.";

/**
 * Returns the receipt, with the change that was `made`. Nothing joins the project until every file has been
 * dealt with, and with `isWhole` only if each has arrived. `onUnclear` gives a destination that is clear.
 */
export async function sendFiles(files, destination, { key, isWhole, signal, onProgress = () => {}, onUnclear }) {
  const path = `/drops/${(await post(inProject("/drops", key))).id}`;
  const [drop, fileIn] = [inProject(path, key), (to) => change(`${path}/file`, to, key)];
  const [failed, waiting] = [[], files.values()];
  let sent = 0;
  async function sendSome() {
    for (const { path, file } of waiting) {
      try {
        if (file) await ask("PUT", drop, { query: { name: path }, body: file, signal });
        else failed.push({ path, reason: UNREADABLE });
      } catch (error) {
        if (error.name === "AbortError" || isWhole) throw error;
        if (!error.status) await get(drop); // Throws if the fault is the app's and not the file's.
        failed.push({ path, reason: error.status ? error.message : UNREADABLE });
      }
      onProgress({ sent: ++sent });
    }
  }
  const counter = setInterval(() => get(drop).then(onProgress, () => {}), 700);
  try {
    await Promise.all(Array.from({ length: AT_ONCE }, sendSome)).finally(() => clearInterval(counter));
    onProgress({ filing: true });
    let answer = await fileIn(destination);
    while (answer.unclear) answer = await fileIn(await onUnclear(answer));
    const { receipt, project } = answer;
    return { ...receipt, skipped: [...failed, ...receipt.skipped], made: project.last };
  } catch (error) {
    await ask("DELETE", drop).catch(() => {});
    throw error;
  }
}

/** Without a `shelf`, the folders among the files name the classes. */
export async function addFiles(pending, shelf = null) {
  const [stop, key] = [new AbortController(), session.project];
  const [bar, text, cancel] = [h("progress", { "aria-label": "Progress" }), h("p", "Looking for files…"), closeButton("Cancel")];
  const body = h("div.stack", text, bar, h("div.row.end", cancel));
  const dialog = openDialog("Adding photos", body);
  dialog.addEventListener("close", () => stop.abort());
  const files = await pending;
  const state = { sent: 0, checked: 0 };
  function onProgress(news) {
    const { sent, checked, filing } = Object.assign(state, news);
    const isUnpacking = files.length === 1 || checked > files.length;
    if (!isUnpacking) Object.assign(bar, { max: files.length, value: sent });
    text.textContent = filing ? "Putting them in place…" : isUnpacking ? `${amount(checked, "file")} checked…` : `${number(sent)} of ${amount(files.length, "file")}`;
    cancel.disabled = Boolean(filing);
  }
  const onUnclear = ({ unclear: names, tables }) => new Promise((resolve, reject) => {
    stop.signal.throwIfAborted();
    stop.signal.addEventListener("abort", () => reject(stop.signal.reason));
    const choice = (title, destination) => button("", title, () => {
      fill(body, text, bar);
      resolve(destination);
    });
    const [question, ...choices] = tables
      ? [`Going by ${tables.length ? listed(tables) : "their file names"}, these photos are of ${listed(names)}. Are those the classes?`, choice("Yes, use those labels", { as_labelled: true }), choice("No, go by the folders", { as_labelled: false }), choice("No, leave them unlabelled", { shelf: PILE })]
      : [`This holds the folders ${listed(names)}. What are they?`, choice("Classes of their own", { shelf: null }), choice(`Specimens of ${quoted(shelf)}`, { shelf, as_groups: true })];
    fill(body, h("p", question), h("div.choices", choices), h("div.row.end", closeButton("Cancel")));
  });
  try {
    const receipt = await whileStaying(sendFiles(files, { shelf }, { key, signal: stop.signal, onProgress, onUnclear }));
    const added = Object.keys(receipt.added);
    if (shelf === null && added.length && key === session.project) location.hash = stepLink("photos", added[0]);
    if (added.length === 1 && !receipt.skipped.length && !receipt.notes.length) {
      dialog.close();
      offerUndo(receipt.made);
    } else showReceipt(dialog, body, receipt);
  } catch (error) {
    if (error.name === "AbortError") toast("Cancelled. Nothing was added.");
    else fill(body, notice("bad", error.message), h("div.row.end", closeButton()));
  }
}

function showReceipt(dialog, body, { added, skipped, notes }) {
  const total = Object.values(added).reduce((sum, count) => sum + count, 0);
  dialog.querySelector("h2").textContent = total ? `Added ${amount(total, "photo")}` : "No photos were added";
  const row = ([shelf, count]) => h("li", named(shelfTitle(shelf)), h("span.quiet", number(count)));
  const done = closeButton("Done", ".primary");
  fill(
    body,
    total > 0 && h("ul.history", Object.entries(added).map(row)),
    !total && !skipped.length && h("p", "There were no files in it."),
    notes.map((note) => notice("info", note)),
    skipped.length > 0 && [h("h3", `${amount(skipped.length, "file")} left out`), skippedList(skipped)],
    h("div.row.end", done),
  );
  done.focus();
}

/** By reason, with the files' names a click away. */
export function skippedList(skipped) {
  const byReason = new Map();
  for (const { path, reason } of skipped) (byReason.get(reason) ?? byReason.set(reason, []).get(reason)).push(path);
  return h("div.skipped", [...byReason].map(([reason, paths]) =>
    h("details", { open: skipped.length <= 5 }, h("summary", `${amount(paths.length, "file")}: ${reason}`), h("pre", paths.join("\n")))));
}
