// Step 4: labelling the pile, with the model's suggestions.

import { addFiles } from "../adding.js";
import { Deck } from "../deck.js";
import { chooseShelf } from "../dialogs.js";
import { button, emptyState, fill, h, named, notice } from "../dom.js";
import { acceptDrops, pickFiles } from "../files.js";
import { keyButton } from "../keys.js";
import { activityPanel } from "../progress.js";
import { pictureOf } from "../server.js";
import { change, isRunning, modelSorts, project, stepLink, trainable, watch } from "../state.js";
import { inTurn } from "../history.js";
import { PILE, amount, number, percent } from "../words.js";
import { VERDICTS } from "./answer.js";
import { newClass, numberedClasses } from "./shelves.js";

const [NUMBERED, LABELS_BETWEEN_TRAININGS] = [9, 20];
export const suggest = (retrain = false) => inTurn(() => change("/suggest", { retrain }));
const addToPile = (files) => addFiles(files, PILE);

/** Suggestions come unasked for new photos and for a new model, but not again after Cancel or an undo. */
export function keepSuggested(signal, isWanted = () => true) {
  let seen = { run: null, missing: 0 };
  watch((now) => [now.model?.run, now.suggested.missing, isRunning(now.activity), isWanted()], () => {
    if (isRunning(project.activity) || !isWanted()) return;
    const [run, { missing }] = [project.model?.run, project.suggested];
    const isNews = run !== seen.run || (missing > seen.missing && !project.redo);
    seen = { run, missing };
    if (isNews && missing && (project.model ? modelSorts() : trainable()) && !project.links.length) suggest();
  }, signal);
}

export function labelScreen(main, signal) {
  const preload = ({ photo }) => [pictureOf(photo, true)];
  const deck = new Deck("/pile", { draw: (card) => draw(deck, card), drawEnd: (left) => drawEnd(deck, left), preload }, signal);
  fill(main, acceptDrops(h("div.page.broad", deck.element, h("div.floating", activityPanel(signal))), addToPile));
  let wasSuggesting = false;
  watch((now) => [now.last, now.pile, now.classes, now.model?.run, now.activity?.state], () => {
    const isBusy = isRunning(project.activity);
    deck.element.inert = isBusy;
    const isNewOrder = wasSuggesting && project.activity?.state === "done";
    wasSuggesting = isBusy && project.activity.kind === "suggesting";
    if (isBusy) return;
    // Until the new order is here, a key must not decide on the card from the old one.
    deck.element.inert = isNewOrder;
    (isNewOrder ? deck.goTo(0) : deck.load()).finally(() => {
      deck.element.inert = isRunning(project.activity);
      if (document.activeElement === document.body) deck.element.focus({ preventScroll: true });
    });
  }, signal);
  deck.element.focus();
  keepSuggested(signal);
}

function draw(deck, { photo, suggestion }) {
  const label = (shelf) => deck.decide("/move", { ids: [photo.id], shelf });
  const names = numberedClasses();
  const isUnfamiliar = suggestion?.verdict === "unfamiliar";
  const suggested = names.includes(suggestion?.label) && suggestion;
  const sort = h("a.button", { href: stepLink("sort") }, project.classes.some((each) => each.count) ? "Sort the rest" : "Sort in bulk");
  return [
    h("div.row", h("h1", "Label"), h("span.quiet.grow", `${number(deck.listing.total)} left`), sort, h("div.row", deck.navigation())),
    h("div.decision",
      h("figure", h("div.stage", h("img", { src: pictureOf(photo, true), alt: photo.name })), h("figcaption", photo.path)),
      h("div.stack",
        h("h2", "What is this?"),
        suggestion?.error && notice("warn", suggestion.error),
        suggested && keyButton(".primary.suggestion", "Enter", [
          h("b", named(suggested.label)),
          h("small", isUnfamiliar ? "Only the nearest: this photo is unfamiliar" : `Suggested: ${percent(suggested.probability)}, ${VERDICTS[suggested.verdict].title.toLowerCase()}`),
        ], () => label(suggested.label)),
        h("div.answers",
          names.slice(0, NUMBERED).map((name, index) => keyButton("", String(index + 1), named(name), () => label(name))),
          names.length > NUMBERED && keyButton("", "o", "Another class…", () => chooseShelf("Label it as", {}, label)),
        ),
        h("div.row", keyButton(".plain", "n", "New class", () => newClass(label)), keyButton(".plain", "Delete", "Remove", () => deck.decide("/remove", { ids: [photo.id] })), keyButton(".plain", "s", "Scribble", () => (location.hash = stepLink("scribble", photo.id)))),
        aboutModel(),
      ),
    ),
  ];
}

function aboutModel() {
  const [{ activity, classes }, model] = [project, modelSorts() && project.model];
  if (!trainable()) return !model && notice("info", "Once two classes have two photos each, the model can suggest labels.");
  const action = keyButton("", "r", model ? "Retrain" : "Get suggestions", () => suggest(true));
  if (activity?.kind === "suggesting" && activity.state === "failed") return notice("bad", h("p", activity.error), action);
  if (!model) return notice("info", h("p", "The model can suggest labels, and ask first about the photos that would help it most."), action);
  const fresh = classes.reduce((sum, each) => sum + each.count, 0) - model.photos;
  if (model.stale && fresh >= LABELS_BETWEEN_TRAININGS) return notice("warn", h("p", `You have given ${number(fresh)} new labels. Retrain for better suggestions.`), action);
  const record = model.score ? `, and was right on ${percent(model.score.accuracy)} in its test` : "";
  return notice("info", h("p", `The photos that help most come first. The model was made with ${amount(model.photos, "photo")}${record}.`), action);
}

function drawEnd(deck, left) {
  const train = project.model?.stale && h("a.button.primary", { href: stepLink("train") }, "Train with the new labels");
  if (left) return emptyState("That was the last one", `You skipped ${amount(left, "photo")}.`, button("", "Look at those again", () => deck.goTo(0)), train);
  return [h("h1", "Label"), h("div.dropzone.roomy",
    h("h2", "No photos are waiting for a label"),
    h("p", "Drop unsorted photos here. The model suggests a class for each, and asks first about those that would help it most."),
    h("div.row", button("", "Add photos", () => pickFiles(addToPile)), button("", "Add a folder", () => pickFiles(addToPile, { folder: true })), train),
  )];
}
