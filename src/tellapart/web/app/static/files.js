// Gets files from the user, as { path, file }: dropped, with folders opened, or picked.

import { h } from "./dom.js";

const called = (method, entry) => new Promise((resolve, reject) => entry[method](resolve, reject));

/** What cannot be opened is listed without a file, so that it is accounted for. */
async function filesIn(entry) {
  const path = entry.fullPath.replace(/^\//, "");
  try {
    if (entry.isFile) return [{ path, file: await called("file", entry) }];
    const [reader, found] = [entry.createReader(), []];
    // A browser hands over a folder's entries a hundred at a time.
    for (let some; (some = await called("readEntries", reader)).length; ) found.push(await Promise.all(some.map(filesIn)));
    return found.flat(2);
  } catch {
    return [{ path, file: null }];
  }
}

async function dropped(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesIn(entry) : [{ path: file?.name ?? "A file", file }];
  });
  return (await Promise.all(found)).flat();
}

/** `onFiles` gets a promise, since opening a large folder takes a while. */
export function acceptDrops(element, onFiles) {
  element.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    event.stopPropagation();
    element.classList.add("dropping");
  });
  element.addEventListener("dragleave", () => element.classList.remove("dropping"));
  element.addEventListener("drop", (event) => {
    event.preventDefault();
    event.stopPropagation();
    for (const each of document.querySelectorAll(".dropping")) each.classList.remove("dropping");
    if (event.dataTransfer.types.includes("Files")) onFiles(dropped(event.dataTransfer));
  });
  return element;
}

/** The browser asks before the page is closed, until `work` has settled. */
export function whileStaying(work) {
  const warn = (event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  return work.finally(() => removeEventListener("beforeunload", warn));
}

export function pickFiles(onFiles, { folder = false, accept, multiple = true } = {}) {
  const input = h("input", { type: "file", multiple, webkitdirectory: folder, accept });
  input.onchange = () => onFiles([...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
  input.click();
}
