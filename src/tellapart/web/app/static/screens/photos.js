// Step 1: classes and their photos.

import { addFiles } from "../adding.js";
import { askName, chooseShelf } from "../dialogs.js";
import { button, fill, h, named, notice } from "../dom.js";
import { acceptDrops, pickFiles } from "../files.js";
import { Grid } from "../grid.js";
import { keyButton } from "../keys.js";
import { record } from "../recording.js";
import { change, hasClass, modelSorts, project, stepLink, trainable, watch, watchPart } from "../state.js";
import { changeWithUndo } from "../history.js";
import { view } from "../viewer.js";
import { PILE, amount, listed, number, quoted, shelfTitle } from "../words.js";
import { importZone, newClass, shelfList } from "./shelves.js";

const shelves = () => [...project.classes, ...(project.pile.count ? [project.pile] : [])];
const shelfNamed = (name) => [...shelves(), project.pile].find((each) => each.name === name);

export function photosScreen(main, signal, wanted) {
  const choice = () => (shelfNamed(wanted) ?? shelves()[0])?.name;
  watchPart((now) => choice() ?? now.links, (part) => {
    const [name, hadFocus] = [choice(), document.activeElement.closest(".shelves")];
    fill(main, name ? h("div.workbench", shelfList(name, part), shelfPane(name, part)) : welcome());
    if (hadFocus) main.querySelector("[aria-current]")?.focus();
  }, signal);
}

function welcome() {
  return acceptDrops(h("div.page",
    h("h1", "What do you want to tell apart?"),
    h("p.lead", "Each kind of thing is a class. You need two classes or more, and about ten photos of each to begin with."),
    folderWarnings(),
    h("div.pair",
      h("div.card.centred", h("h3", "Start with a name"), h("p", "Make a class, then add photos to it or take them with the webcam."), button(".primary", "New class", () => newClass())),
      importZone(),
    ),
  ), addFiles);
}

function folderWarnings() {
  const { problem, links } = project;
  const removeLinks = button("", "Remove the links", () => changeWithUndo("/remove-links"));
  return [
    problem && !project.tables.length && notice("bad", h("p", "This folder can be read in more than one way. Change it in your file manager. ", problem, " A class needs a name that no split has, such as “train class”.")),
    links.length > 0 && notice("warn", h("p", `The app does not follow links, such as ${listed(links)}, and cannot train while they are there. Removing them leaves what they lead to as it is.`), removeLinks),
  ];
}

function advice(shelf) {
  const step = (name, text) => h("a.button", { href: stepLink(name) }, text);
  if (shelf.name === PILE) {
    if (!shelf.count) return null;
    if (project.tables.length && !trainable()) {
      return notice("info", h("p", "If ", named(quoted(project.tables[0].name)), " has the labels of these photos, the model can learn from it."), h("div.row", step("train", "Go to training"), !project.problem && step("sort", "Sort them")));
    }
    const next = modelSorts() ? step("sort", "Sort the rest") : h("div.row", step("sort", "Sort them"), step("label", "Label them"));
    const text = modelSorts() ? "" : " Sort them in bulk, or label them one by one.";
    return !project.problem && notice("info", h("p", `These photos have no class yet.${text}`), next);
  }
  if (shelf.once_recorded) return notice("warn", h("p", "This class has only one recording. A score needs a second, with another example, background or light."), button("", "Record again", () => record(shelf.name)));
  if (shelf.count && project.classes.length < 2) {
    const sort = () => change("/remove-class", { label: shelf.name, keep_photos: true }).then(() => (location.hash = stepLink("sort")));
    return notice("info", h("p", "Now add something to tell it apart from. Or are these photos of several kinds?"), h("div.row", button("", "Make a second class", () => newClass()), button("", "Sort them", sort)));
  }
  return shelf.count > 0 && !project.model && trainable() && notice("info", h("p", "There are enough photos for a first try."), step("train", "Go on to training"));
}

function classButtons(name) {
  const rename = () => askName({
    title: `Rename ${quoted(name)}`,
    label: "New name",
    value: name,
    action: "Rename",
    async submit(typed) {
      if (typed !== name) location.replace(stepLink("photos", (await changeWithUndo("/rename-class", { label: name, name: typed })).name));
    },
  });
  return h("div.row", button(".plain", "Rename", rename), button(".plain", "Remove class", () => changeWithUndo("/remove-class", { label: name })));
}

function addButtons(name, first = "") {
  const add = (files) => addFiles(files, name);
  return [
    button(first, "Add photos", () => pickFiles(add)),
    button("", "Add a folder", () => pickFiles(add, { folder: true })),
    button("", "Webcam", () => record(name)),
  ];
}

/** `future` are classes that moving a photo to them would make. */
export function selectionButtons(grid, future = []) {
  const ids = [...grid.selected];
  const move = () => chooseShelf(`Move ${amount(ids.length, "photo")} to`, { except: grid.query.shelf, pile: true, future }, (shelf) => changeWithUndo("/move", { ids, shelf, is_new: shelf !== PILE && !hasClass(shelf) }));
  return [
    h("b", `${number(ids.length)} selected`),
    keyButton(".primary", "m", "Move to…", move),
    keyButton("", "Delete", "Remove", () => changeWithUndo("/remove", { ids })),
    button(".plain", "Clear", () => grid.select([])),
    button(".plain", "Select all", () => grid.selectRange(0, grid.count)),
    button(".plain", "View", () => grid.openAtCursor()),
  ];
}

function shelfPane(name, signal) {
  const [title, tools, hints] = [h("div.row.title"), h("div.row.toolbar"), h("div.stack")];
  const onSelect = () => {
    const idle = [addButtons(name), h("span.quiet.hint", "Click photos to select them. Double-click to enlarge.")];
    fill(tools, grid.selected.size ? selectionButtons(grid) : grid.count > 0 && idle);
  };
  const grid = new Grid({ shelf: name }, { onSelect, onOpen: (index) => view(grid, index) }, signal);
  const text = name === PILE ? "Photos that you put here can be sorted later, with the model’s help." : "Ten are enough to begin with. Vary the example, the angle and the background.";
  const empty = h("div.dropzone.grow", h("h3", "Drop photos here"), h("p", text), h("div.row", addButtons(name, ".primary")));
  const pane = h("section.pane", title, hints, tools, grid.element, empty);

  watch(() => shelfNamed(name), () => {
    const { count = 0, recordings } = shelfNamed(name) ?? {};
    const size = amount(count, "photo") + (recordings ? `, ${amount(recordings, "recording")}` : "");
    fill(title, h("h1", named(shelfTitle(name))), h("span.quiet.grow", size), name !== PILE && classButtons(name));
    [grid.element.hidden, empty.hidden] = [!count, count > 0];
    grid.reset(count);
  }, signal);
  watch((now) => [now.classes, now.pile, now.links, now.problem, now.tables, now.model?.task], () => fill(hints, folderWarnings(), shelfNamed(name) && advice(shelfNamed(name))), signal);
  return acceptDrops(pane, (files) => addFiles(files, name));
}
