// Step 3: how good the model is, and the way to its doubts.

import { skippedList } from "../adding.js";
import { bars, button, emptyState, fill, h, named, notice } from "../dom.js";
import { record } from "../recording.js";
import { link } from "../server.js";
import { hasClass, isRunning, project, stepLink, watch } from "../state.js";
import { amount, listed, percent, timeGiven } from "../words.js";

const MOST_CLASSES = 12;

export const noModel = (text, ...actions) => emptyState(
  isRunning(project.activity) ? "The model is still learning" : "There is no model yet",
  text,
  h("a.button.primary", { href: stepLink("train") }, "Go to training"),
  ...actions,
);

export const whatChanged = () => ({ scribbles: "The scribbles have changed", table: "The table or the photos have changed" })[project.model.source] ?? "The photos have changed";

export const staleNotice = () => project.model.stale && notice("info", h("p", `${whatChanged()} since this model was trained.`), h("a.button", { href: stepLink("train") }, "Train again"));

export function checkScreen(main, signal) {
  watch((now) => [now.model, now.versions, now.doubts, isRunning(now.activity)], () => {
    const { model } = project;
    const content = model
      ? [staleNotice(), longerOne(), model.once_recorded.length ? secondRecording(model) : model.score || model.headline ? verdict(model) : unscored(model), doubts(), model.source === "scribbles" && maps(), model.score && byClass(model.score), unused(model), notes(model)]
      : noModel("Once it is trained, you see here how often it is right and which labels it doubts.");
    fill(main, h("div.page", h("h1", "Check"), content));
  }, signal);
}

function longerOne() {
  const { model, versions } = project;
  const longer = !model.budget && !model.opened && versions.find((each) => each.budget && each.comparable && each.run < model.run);
  const score = longer?.score ? `, right on ${percent(longer.score.accuracy)},` : "";
  return longer && notice("info", h("p", `This is a quick model. The one that was given ${timeGiven(longer.budget)}${score} is kept.`), h("a.button", { href: stepLink("compare", longer.run) }, "Compare them"));
}

function secondRecording({ once_recorded: names, stale }) {
  const again = (name) => button(stale ? "" : ".primary", h("span", "Record ", named(name), " again"), () => record(name));
  return h("section.card.stack",
    h("h2", "Make a second recording to get a score"),
    h("p", `All photos of ${listed(names)} come from one recording, or from recordings that look the same. A model that only remembered the scene would score 100% on them, so a score would tell you nothing.`),
    h("p", "Record another example, or the same one with another background or light. Then train again."),
    h("div.row", names.filter(hasClass).map(again), h("a.button", { href: stepLink("try") }, "Try the model anyway")),
  );
}

function unscored({ source }) {
  const text = source === "scribbles"
    ? "A score needs scribbled photos that the model did not learn from. Scribble on more photos, and train again. Until then, judge it by its maps."
    : "The file does not say how good the model is. Try it on photos whose answers you know.";
  return h("section.card.stack", h("h2", "There is no score yet"), h("p", text),
    h("div.row", h("a.button.primary", { href: stepLink("try") }, "Try the model")));
}

function verdict({ score, summary, headline: figures, opened, has_report: hasReport }) {
  const [headline = figures, ...details] = summary;
  const step = details.pop();
  if (opened) details.push(`That is what ${listed([opened])} says of itself. It was not measured on this project’s photos.`);
  return h(`section.card${score ? ".verdict" : ""}`,
    score && h("div.score", h("strong", percent(score.accuracy)), h("span", "right"), h("small", `likely ${score.interval.map(percent).join(" to ")}`)),
    h("div.stack",
      h("p.headline", headline),
      h("ul.facts", details.map((sentence) => h("li", sentence))),
      step && h("p", h("b", project.doubts ? "Next step: review the doubts below." : step)),
      hasReport && h("div.row",
        h("a.button", { href: link("/report.html"), target: "_blank" }, "Read the full report"),
        h("a.button.plain", { href: link("/report.html", { save: true }), download: "" }, "Save the report"),
        h("a.button.plain", { href: link("/scored.csv"), download: "" }, "Save the scores (CSV)"),
      ),
    ),
  );
}

function maps() {
  return h("section.card.row.apart",
    h("div", h("h2", "Look at the maps"), h("p.quiet", "Each photo is shown beside the model’s map of it, so you can scribble where that is wrong.")),
    h("a.button", { href: stepLink("scribble") }, "Scribble"),
  );
}

function doubts() {
  return project.doubts > 0 && h("section.card.row.apart",
    h("div", h("h2", `${amount(project.doubts, "thing")} to review`), h("p.quiet", "Labels that may be wrong, and photos that are there twice. One key settles each.")),
    h("a.button.primary", { href: stepLink("review") }, "Review"),
  );
}

function byClass({ per_class: classes }) {
  const scored = classes.filter((each) => each.n).sort((a, b) => a.recall - b.recall);
  const row = ({ name, recall, n }) => [name, recall, `${Math.round(recall * n)} of ${n}`];
  const title = scored.length > MOST_CLASSES ? `The ${MOST_CLASSES} classes that it recognised least often` : "How often it recognised each class";
  return h("section.card.stack", h("h2", title), bars(scored.slice(0, MOST_CLASSES).map(row)));
}

function unused({ skipped }) {
  return skipped.length > 0 && h("section.card.stack", h("h2", `${amount(skipped.length, "photo")} could not be used`), skippedList(skipped));
}

function notes({ notes: sentences }) {
  return sentences.length > 0 && h("section.card.stack", h("h2", "Notes on this training"), h("ul.facts", sentences.map((sentence) => h("li", sentence))));
}
