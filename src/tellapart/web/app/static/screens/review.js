// Step 3, continued: doubtful labels and copies, one key each.

import { Deck } from "../deck.js";
import { chooseShelf } from "../dialogs.js";
import { button, emptyState, fill, h, named } from "../dom.js";
import { keyButton } from "../keys.js";
import { pictureOf } from "../server.js";
import { project, stepLink, watch } from "../state.js";
import { amount, number, quoted } from "../words.js";

const MOST_SHOWN = 9;
const COPIES = {
  duplicate: ["The same photo, more than once", "Copies teach nothing new. Keep one, and the rest are removed."],
  conflict: ["The same photo, with different labels", "Only one label can be right. Keep that one, and the rest are removed."],
  leak: ["The same photo, for learning and for testing", "A test is fair only on photos that the model has not seen. Keep one, and the rest are removed."],
};

export function reviewScreen(main, signal) {
  const preload = (card) => card.photos.slice(0, MOST_SHOWN).map((photo) => pictureOf(photo, true));
  const deck = new Deck("/doubts", { draw: (card) => draw(deck, card), drawEnd: (left) => drawEnd(deck, left), preload, edition: project.model?.run }, signal);
  fill(main, h("div.page.broad", deck.element));
  deck.element.focus();
  watch((now) => [now.last, now.doubts, now.model?.run], () => deck.load(), signal);
}

function draw(deck, card) {
  const answer = (remove = [], move_to = null) => deck.decide("/answer", { key: card.key, remove: remove.map((photo) => photo.id), move_to });
  const top = h("div.row", h("h1", "Review"), h("span.quiet.grow", `${number(deck.listing.total)} left`), deck.navigation());
  return [top, card.kind === "suspect-label" ? suspect(card, answer) : copies(card, answer)];
}

function suspect({ photos: [photo], likelier }, answer) {
  const other = () => chooseShelf("Move it to", { except: photo.shelf, pile: true }, (shelf) => answer([], shelf));
  return h("div.decision",
    h("figure", h("div.stage", h("img", { src: pictureOf(photo, true), alt: photo.name })), h("figcaption", photo.path)),
    h("div.stack",
      h("h2", "Is this really ", named(quoted(photo.shelf)), "?"),
      h("p.quiet", "To the model it looks more like ", named(quoted(likelier)), ". About half of such doubts are unfounded, so trust your eyes."),
      h("div.answers",
        keyButton("", "k", ["Yes, keep it as ", h("b", named(photo.shelf))], () => answer()),
        keyButton("", "m", ["No, move it to ", h("b", named(likelier))], () => answer([], likelier)),
        keyButton("", "o", "It is another class…", other),
        keyButton("", "Delete", "Remove the photo", () => answer([photo])),
      ),
    ),
  );
}

function copies({ kind, photos }, answer) {
  const [title, text] = COPIES[kind];
  const copy = (photo, index) => h("figure",
    h("div.stage", h("img", { src: pictureOf(photo, true), alt: photo.name })),
    h("figcaption", h("b", named(photo.shelf)), " · ", photo.path),
    keyButton("", String(index + 1), "Keep only this one", () => answer(photos.filter((other) => other !== photo))),
  );
  return h("div.stack",
    h("div", h("h2", title), h("p.quiet", text)),
    h("div.copies", photos.slice(0, MOST_SHOWN).map(copy)),
    photos.length > MOST_SHOWN && h("p.quiet", `There are ${number(photos.length)} in all. Those that are not shown are removed too.`),
    h("div.row", keyButton("", "k", "Keep them all", () => answer())),
  );
}

function drawEnd(deck, left) {
  const next = project.model?.stale ? h("a.button.primary", { href: stepLink("train") }, "Train again") : h("a.button.primary", { href: stepLink("check") }, "Back to the results");
  if (left) return emptyState("That was the last one", `You skipped ${amount(left, "thing")}.`, button("", "Look at those again", () => deck.goTo(0)), next);
  return emptyState("Nothing is left to review", project.model?.stale ? "Train again, so that the model learns from your corrections." : "Your answers are remembered, so you will not be asked about these photos again.", next);
}
