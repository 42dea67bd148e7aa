// The bar at the top: the project's name, the five steps, and what works everywhere.

import { confirm } from "./dialogs.js";
import { button, fill, h, named } from "./dom.js";
import { isRunning, project, stepLink, watch } from "./state.js";
import { redoLast, showHistory, undoLast } from "./history.js";
import { number } from "./words.js";

const STEPS = { photos: "Photos", train: "Train", check: "Check", label: "Label", try: "Try" };
const STEP_OF = { training: "train", comparing: "train", suggesting: "label", sorting: "label" };
const header = document.querySelector("header");

function quitButton(onQuit) {
  const ask = () => {
    const cost = isRunning(project?.activity) ? "The work that is running will be cancelled. Everything else is saved." : "Everything is saved.";
    confirm("Quit tellapart?", cost, "Quit", onQuit);
  };
  return button(".plain", "Quit", ask);
}

// One element for good, since it cannot be fetched again once the app has quit.
const logo = h("img", { src: "/icon.svg", alt: "", width: 28, height: 28 });

export function showPlainFrame(onQuit) {
  document.title = "tellapart";
  fill(header, h("div.brand", logo, h("b", "tellapart")), onQuit && h("div.tools", quitButton(onQuit)));
}

export function showProjectFrame(current, hasHome, onQuit, signal) {
  const step = ([name, title], index) => {
    const count = { check: project.doubts, label: project.pile.count }[name];
    const badge = count > 0 && h("span.badge", { title: name === "check" ? "to review" : "to label" }, number(count));
    const busy = name === STEP_OF[project.activity?.kind] && isRunning(project.activity) && h("span.spinner", { role: "img", "aria-label": "running" });
    const properties = { href: stepLink(name), "data-key": name, "aria-current": name === current ? "step" : null };
    return h("a", properties, busy || h("span.count", { "aria-hidden": "true" }, String(index + 1)), title, badge);
  };
  const show = () => {
    document.title = `${STEPS[current]} · ${project.name} · tellapart`;
    const undo = { disabled: !project.last, title: project.last && `Undo: ${project.last.text}`, "aria-keyshortcuts": "Control+z" };
    const redo = { disabled: !project.redo, title: project.redo && `Redo: ${project.redo.text}`, "aria-keyshortcuts": "Control+y Control+Shift+z" };
    fill(
      header,
      h("div.brand", hasHome ? h("a", { href: "#/" }, logo, h("span", "Projects")) : logo, h("b", { title: project.path }, named(project.name))),
      h("nav", { "aria-label": "Steps" }, Object.entries(STEPS).map(step)),
      h("div.tools", button(".plain", "Undo", undoLast, undo), button(".plain", "Redo", redoLast, redo), button(".plain", "History", showHistory), quitButton(onQuit)),
    );
  };
  watch((now) => [now.doubts, now.pile.count, now.last, now.redo, isRunning(now.activity)], show, signal);
}
