// Step 4, continued: the pile by suggested class or in heaps, to mend and accept in bulk.

import { askFor, askName } from "../dialogs.js";
import { button, emptyState, fill, h, named, notice } from "../dom.js";
import { Grid } from "../grid.js";
import { changeWithUndo } from "../history.js";
import { activityPanel } from "../progress.js";
import { change, hasClass, isRunning, modelSorts, project, stepLink, trainable, watch, watchPart } from "../state.js";
import { view } from "../viewer.js";
import { PILE, amount, number, quoted } from "../words.js";
import { keepSuggested, suggest } from "./label.js";
import { selectionButtons } from "./photos.js";

const MOST_HEAPS = 100;
const HEADINGS = { model: "The model suggests", names: "Going by the names", heaps: "Heaps of look-alikes" };
const DOWNLOAD = "The first time, this downloads a larger network.";

const counts = () => new Map(project.suggested.classes);
const areHeaps = () => project.suggested.way === "heaps";
const title = (label) => (areHeaps() ? `Heap ${Number(label.match(/\d+$/))}` : label);

export function sortScreen(main, signal, wanted) {
  const choice = () => (counts().has(wanted) ? wanted : project.suggested.classes[0]?.[0]);
  watchPart((now) => [choice(), now.suggested.way, now.model?.run, isRunning(now.activity), !choice() && now.pile.count], (part) => {
    if (isRunning(project.activity)) return fill(main, h("div.page", h("h1", "Sort"), activityPanel(part)));
    fill(main, choice() ? h("div.workbench", classList(choice(), part), pane(choice(), part)) : h("div.page", ending()));
  }, signal);
  // Two heaps that have been named are no reason to train: the rest may be of other classes.
  keepSuggested(signal, () => project.suggested.way === "model" && Boolean(project.model));
}

function sortByNames() {
  const input = h("textarea", { rows: 5, value: project.classes.map((each) => `${each.name}\n`).join(""), placeholder: "cat\ndog\nrust: a leaf with orange spots" });
  askFor(input, {
    title: "Sort by names",
    label: "The classes, one on each line",
    hint: `After a colon you may describe a class in a few words. English works best. ${DOWNLOAD}`,
    action: "Sort",
    submit(typed) {
      const lines = typed.trim().split(/\n|:/.test(typed.trim()) ? "\n" : /[,;]/).filter((line) => line.trim());
      const pairs = lines.map((line) => line.match(/^([^:=]*)[:=]?(.*)$/).slice(1).map((part) => part.trim()));
      return change("/propose", { classes: Object.fromEntries(pairs) });
    },
  });
  input.setSelectionRange(input.value.length, input.value.length);
}

function sortIntoHeaps() {
  const max = Math.max(2, Math.min(MOST_HEAPS, project.pile.count));
  askFor(h("input", { type: "number", min: 2, max, value: Math.min(max, 6), required: true }), {
    title: "Sort into heaps",
    label: "How many heaps?",
    hint: `About three for each class that you expect. Several heaps can get the same name. ${DOWNLOAD}`,
    action: "Sort",
    submit: (typed) => change("/propose", { heaps: Number(typed) }),
  });
}

async function sortByModel() {
  await change("/dismiss-proposals");
  if (!project.model || !modelSorts()) await suggest(true);
}

const failure = () => ["sorting", "suggesting"].includes(project.activity?.kind) && project.activity.error && notice("bad", project.activity.error);

function ending() {
  const { pile, suggested } = project;
  const link = (step, text, kind = "") => h(`a.button${kind}`, { href: stepLink(step) }, text);
  if (!pile.count) return emptyState("Every photo has a class", "Train, so that the model learns from them.", link("train", "Go to training", ".primary"));
  const way = (heading, text, action) => h("div.card.centred", h("h3", heading), h("p", text), action);
  const isLeftOver = modelSorts() && !suggested.missing;
  return [
    h("h1", `${amount(pile.count, "photo")} to sort`),
    h("p.lead", isLeftOver ? "The model has no class for these. They may be unlike the photos that it learned from." : "You see the result first. No photo moves until you accept it."),
    failure(),
    h("div.pair",
      !isLeftOver && (modelSorts() || trainable()) && way("By your examples", "The model learns from the photos that have a class, and sorts the rest.", button(".primary", "Let the model sort", () => suggest())),
      way("By names", "Type the names of the classes. Good for everyday things, and poor for materials.", button("", "Sort by names", sortByNames)),
      way("Into heaps", "Photos that look alike come together, and you name each heap. Works for anything.", button("", "Sort into heaps", sortIntoHeaps)),
      way("One by one", "Label a few of each class yourself, and the model can sort the rest.", link("label", "Label them one by one")),
    ),
  ];
}

function classList(current, signal) {
  const [list, more] = [h("nav.list", { "aria-label": "Suggested classes" }), h("div.more")];
  const entry = ([name, count]) => h("a", { href: stepLink("sort", name), "data-key": name, "aria-current": name === current ? "true" : null },
    h("span.name", named(title(name))), h("span.figure", number(count)));
  watch((now) => [now.suggested, trainable()], () => {
    const { sure: count, way, classes } = project.suggested;
    fill(list, classes.map(entry));
    fill(more,
      count > 0 && button("", `Accept ${amount(count, "sure one")}`, () => changeWithUndo("/accept", { count })),
      way !== "model" && (modelSorts() || trainable()) && button("", "Let the model sort", sortByModel),
      way === "model" ? [h("a.button", { href: stepLink("label") }, "One by one"), button("", "Into heaps", sortIntoHeaps)] : button("", "Sort another way", () => change("/dismiss-proposals")),
    );
  }, signal);
  return h("aside.shelves", h("h2", HEADINGS[project.suggested.way]), list, more);
}

function pane(label, signal) {
  const [heading, tools] = [h("div.row.title"), h("div.row.toolbar")];
  const onSelect = () => {
    const { count } = grid;
    const name = () => askName({
      title: `What are these ${amount(count, "photo")}?`,
      label: "Class",
      offered: project.classes.map((each) => each.name),
      action: "Accept",
      submit: (typed) => changeWithUndo("/accept", { label, count, name: typed }),
    });
    const accept = areHeaps()
      ? button(".primary", "Name this heap", name)
      : [button(".primary", h("span", `Accept ${number(count)} as `, named(quoted(label))), () => changeWithUndo("/accept", { label, count })), !hasClass(label) && button(".plain", "Another name", name)];
    const future = areHeaps() ? [] : [...counts().keys()];
    fill(tools, grid.selected.size ? selectionButtons(grid, future) : [accept, h("span.quiet.hint", "First select any strays, and move them.")]);
  };
  const grid = new Grid({ shelf: PILE, suggested: label }, { onSelect, onOpen: (index) => view(grid, index) }, signal);
  watch((now) => [now.pile, counts().get(label)], () => {
    const count = counts().get(label) ?? 0;
    fill(heading, h("h1", named(title(label)), !areHeaps() && "?"), h("span.quiet.grow", `${amount(count, "photo")}, the least ${areHeaps() ? "typical" : "certain"} first`));
    grid.reset(count);
  }, signal);
  return h("section.pane", heading, failure(), tools, grid.element);
}
