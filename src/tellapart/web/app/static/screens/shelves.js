// The list of classes beside the photos, and the ways to get more classes.

import { addFiles } from "../adding.js";
import { askName, closeButton, openDialog } from "../dialogs.js";
import { button, fill, h, named } from "../dom.js";
import { acceptDrops, pickFiles } from "../files.js";
import { session } from "../server.js";
import { change, project, stepLink, watch } from "../state.js";
import { number, shelfTitle } from "../words.js";

export const newClass = (onMade = (name) => (location.hash = stepLink("photos", name))) => askName({
  title: "New class",
  label: "Name",
  hint: "A class is one kind of thing to recognise, such as “oak” or “cracked”.",
  action: "Make class",
  async submit(typed) {
    const { name } = await change("/classes", { name: typed });
    onMade(name);
  },
});

export function importZone(onFiles = addFiles) {
  return acceptDrops(h("div.dropzone",
    h("h3", "Drop folders or a zip here"),
    h("p", "Each folder becomes a class with the folder’s name. Loose photos wait under “Unlabelled”. Your originals stay where they are."),
    h("div.row", button("", "Choose a folder", () => pickFiles(onFiles, { folder: true })), button("", "Choose a zip or photos", () => pickFiles(onFiles))),
  ), onFiles);
}

function importFolders() {
  const zone = importZone((files) => {
    dialog.close();
    addFiles(files);
  });
  const dialog = openDialog("Add classes from folders", h("div.stack", zone, h("div.row.end", closeButton("Cancel"))));
}

export function shelfList(current, signal) {
  const list = h("nav.list", { "aria-label": "Classes" });
  const entry = ({ name, count }) => {
    const properties = { href: stepLink("photos", name), "data-key": name, "aria-current": name === current ? "true" : null };
    const link = h("a", properties, h("span.name", named(shelfTitle(name))), h("span.figure", number(count)));
    return acceptDrops(link, (files) => addFiles(files, name));
  };
  watch((now) => [now.classes, now.pile], () => {
    fill(list, project.classes.map(entry), project.classes.length > 0 && h("hr"), entry(project.pile));
  }, signal);
  requestAnimationFrame(() => list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" }));
  const more = h("div.more", button("", "New class", () => newClass()), button("", "Add from folders", importFolders));
  return acceptDrops(h("aside.shelves", h("h2", "Classes"), list, more), addFiles);
}

/** A new class gets the next number, so that the keys which the fingers know stay as they are. */
export function numberedClasses() {
  const [memory, names] = [`${session.project}/keys`, project.classes.map((each) => each.name)];
  const known = JSON.parse(sessionStorage.getItem(memory)) ?? [];
  const ordered = [...new Set([...known.filter((name) => names.includes(name)), ...names])];
  sessionStorage.setItem(memory, JSON.stringify(ordered));
  return ordered;
}
