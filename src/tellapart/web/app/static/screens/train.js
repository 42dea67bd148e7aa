// Step 2: training.

import { emptyState, fill, h, notice } from "../dom.js";
import { activityPanel } from "../progress.js";
import { isRunning, project, stepLink, watch } from "../state.js";
import { listed } from "../words.js";
import { whatChanged } from "./check.js";
import { setupForm, sources } from "./setup.js";
import { rescued, versionsCard } from "./versions.js";

export function trainScreen(main, signal) {
  const [news, body] = [h("div.stack"), h("div.stack")];
  let wasRunning = false;
  fill(main, h("div.page", h("h1", "Train"), news, activityPanel(signal), body));
  watch((now) => [now.activity?.state, now.classes, now.pile, now.tables, now.scribbled, now.model?.stale, now.model?.run, now.versions], () => {
    const activity = project.activity?.kind === "training" ? project.activity : null;
    if (wasRunning && activity?.state === "done") location.hash = stepLink("check");
    wasRunning = isRunning(activity);
    if (isRunning(project.activity)) {
      fill(news, h("p.lead", `The model is ${activity ? "learning" : "at work"}. You can look around, reload this page, or come back later.`));
      return fill(body);
    }
    fill(news, sources().length > 0 && ending(activity), rescued());
    fill(body, sources().length ? setupForm(warnings) : tooFew(), versionsCard(), scribbling());
  }, signal);
}

function scribbling() {
  return [project.pile, ...project.classes].some((each) => each.count) && h("section.card.row.apart",
    h("div", h("h2", "Several classes in each photo?"), h("p.quiet", "Draw a few strokes on each kind of area, such as a leaf and its spots. The model learns to say how much there is of each.")),
    h("a.button", { href: stepLink("scribble") }, "Scribble"),
  );
}

function tooFew() {
  const text = "Training needs two classes or more, with at least two photos in each. Ten of each is a better start.";
  return emptyState("Not enough photos yet", text, h("a.button.primary", { href: stepLink("photos") }, "Add photos"), project.pile.count > 0 && h("a.button", { href: stepLink("sort") }, "Sort the unlabelled ones"));
}

function ending(activity) {
  if (activity?.state === "failed") return notice("bad", h("p", h("b", "Training did not work. "), activity.error));
  if (activity?.state === "cancelled") return notice("info", `Training was cancelled.${project.model ? " You still have the model from before." : ""}`);
  if (project.model?.stale) return notice("info", `${whatChanged()} since the last training. Train again to bring the model up to date.`);
  if (project.model?.opened) return notice("info", `The model in use comes from ${listed([project.model.opened])}. Training makes one of your own, and keeps that one.`);
  return project.model && notice("good", h("p", "The model is up to date."), h("a.button", { href: stepLink("check") }, "See how good it is"));
}

function warnings() {
  const names = (test) => project.classes.filter(test).map((each) => each.name);
  const [empty, lone, once] = [names((each) => !each.count), names((each) => each.count === 1), names((each) => each.once_recorded)];
  const mend = (name) => h("a.button", { href: stepLink("photos", name) }, "Go there");
  return [
    lone.length > 0 && notice("warn", h("p", `There is only one photo of ${listed(lone)}. Add another, or remove the class.`), mend(lone[0])),
    once.length > 0 && notice("warn", h("p", `There is only one recording of ${listed(once)}. You can train and try the model, but a score needs a second recording.`), mend(once[0])),
    empty.length > 0 && notice("info", h("p", `There are no photos of ${listed(empty)} yet, so the model will not know that.`), mend(empty[0])),
  ];
}
