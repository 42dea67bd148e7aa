// Step 4: labelling the pile, with the model's suggestions.

import { addFiles } from "../adding.js";
import { Deck } from "../deck.js";
import { chooseShelf } from "../dialogs.js";
import { button, emptyState, fill, h, named, notice } from "../dom.js";
import { acceptDrops, pickFiles } from "../files.js";
import { keyButton } from "../keys.js";
import { jobPanel } from "../progress.js";
import { pictureOf } from "../server.js";
import { change, isRunning, project, stepLink, trainable, watch } from "../state.js";
import { inTurn } from "../undo.js";
import { PILE, amount, number, percent } from "../words.js";
import { VERDICTS } from "./answer.js";
import { newClass } from "./shelves.js";

const [NUMBERED, LABELS_BETWEEN_LESSONS] = [9, 20];
const relearn = () => inTurn(() => change("/suggest"));

/** The first suggestions come unasked. */
async function begin(deck) {
  await deck.load();
  const isFirstTime = !deck.listing.basis && project.job?.kind !== "suggesting" && !isRunning(project.job);
  if (isFirstTime && project.pile.count && trainable() && !project.links.length) await relearn();
}

const adderTo = (deck) => (files) => addFiles(files, PILE).then(() => begin(deck));

export async function labelScreen(main, signal) {
  const preload = ({ photo }) => [pictureOf(photo, true)];
  const deck = new Deck("/pile", { draw: (card) => draw(deck, card), drawEnd: (left) => drawEnd(deck, left), preload }, signal);
  fill(main, acceptDrops(h("div.page.broad", deck.element, h("div.floating", jobPanel(signal))), adderTo(deck)));
  let wasSuggesting = false;
  watch((now) => [now.last, now.pile, now.classes, now.job?.state], () => {
    const isBusy = isRunning(project.job);
    deck.element.inert = isBusy;
    const isNewOrder = wasSuggesting && project.job?.state === "done";
    wasSuggesting = isBusy && project.job.kind === "suggesting";
    if (isBusy) return;
    // Until the new order is here, a key must not decide on the card from the old one.
    deck.element.inert = isNewOrder;
    (isNewOrder ? deck.goTo(0) : deck.load()).finally(() => {
      deck.element.inert = isRunning(project.job);
      if (document.activeElement === document.body) deck.element.focus({ preventScroll: true });
    });
  }, signal);
  deck.element.focus();
  await begin(deck);
}

function draw(deck, { photo, suggestion }) {
  const label = (shelf) => deck.decide("/move", { ids: [photo.id], shelf });
  const names = project.classes.map((each) => each.name);
  const suggested = names.includes(suggestion?.label) && suggestion;
  return [
    h("div.row", h("h1", "Label"), h("span.quiet.grow", `${number(deck.listing.total)} left`), deck.navigation()),
    h("div.decision",
      h("figure", h("div.stage", h("img", { src: pictureOf(photo, true), alt: photo.name })), h("figcaption", photo.path)),
      h("div.stack",
        h("h2", "What is this?"),
        suggestion?.error && notice("warn", suggestion.error),
        suggested && keyButton(".primary.suggestion", "Enter", [
          h("b", named(suggested.label)),
          h("small", `Suggested: ${percent(suggested.probability)}, ${VERDICTS[suggested.verdict].title.toLowerCase()}`),
        ], () => label(suggested.label)),
        h("div.answers",
          names.slice(0, NUMBERED).map((name, index) => keyButton("", String(index + 1), named(name), () => label(name))),
          names.length > NUMBERED && keyButton("", "o", "Another class…", () => chooseShelf("Label it as", {}, label)),
        ),
        h("div.row", keyButton(".plain", "n", "New class", () => newClass(false)), keyButton(".plain", "Delete", "Remove", () => deck.decide("/remove", { ids: [photo.id] }))),
        lesson(deck.listing.basis),
      ),
    ),
  ];
}

function lesson(basis) {
  if (!trainable()) return notice("info", "Once two classes have two photos each, the model can suggest labels.");
  const labelled = project.classes.reduce((sum, each) => sum + each.count, 0);
  const fresh = labelled - (basis?.labelled ?? labelled);
  const action = keyButton("", "r", basis ? "Retrain" : "Get suggestions", relearn);
  if (project.job?.kind === "suggesting" && project.job.state === "failed") return notice("bad", h("p", project.job.error), action);
  if (!basis) return notice("info", h("p", "The model can suggest labels, and ask first about the photos that would teach it most."), action);
  if (fresh >= LABELS_BETWEEN_LESSONS) return notice("warn", h("p", `You have given ${number(fresh)} new labels. Retrain for better suggestions.`), action);
  const record = basis.accuracy === null ? "" : `, and was right on ${percent(basis.accuracy)} in its test`;
  return notice("info", h("p", `The photos that teach most come first. The model learned from ${amount(basis.labelled, "photo")}${record}.`), action);
}

function drawEnd(deck, left) {
  const addToPile = adderTo(deck);
  const train = project.model?.stale && h("a.button.primary", { href: stepLink("train") }, "Train with the new labels");
  if (left) return emptyState("That was the last one", `You skipped ${amount(left, "photo")}.`, button("", "Look at those again", () => deck.goTo(0)), train);
  return [h("h1", "Label"), h("div.dropzone.roomy",
    h("h2", "No photos are waiting for a label"),
    h("p", "Drop unsorted photos here. The model suggests a class for each, and asks first about those that would teach it most."),
    h("div.row", button("", "Add photos", () => pickFiles(addToPile)), button("", "Add a folder", () => pickFiles(addToPile, { folder: true })), train),
  )];
}
