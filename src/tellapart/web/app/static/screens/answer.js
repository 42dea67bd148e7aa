// The model's answer for one photo: its verdict, its probabilities, and the shares of a mixture.

import { bars, h, named, notice } from "../dom.js";
import { listed, percent } from "../words.js";

const MOST_BARS = 6;

export const VERDICTS = {
  sure: { title: "Sure", text: () => "In its test, answers like this one were nearly always right." },
  unsure: { title: "Not sure", text: ({ shortlist }) => (shortlist.length > 1 ? `Look for yourself: it could be any of ${listed(shortlist)}.` : "Look for yourself before you rely on it.") },
  unfamiliar: { title: "Unfamiliar", text: ({ label }) => `This is unlike the photos that it learned from. The nearest is ${listed([label])}, but do not rely on that.` },
};

export const verdictTag = (verdict) => h(`span.verdict-tag.${verdict}`, VERDICTS[verdict].title);

export function answerView({ prediction, probabilities, shares, unfamiliar }) {
  if (prediction.error) return notice("bad", prediction.error);
  const isKnown = prediction.verdict !== "unfamiliar";
  const range = (interval) => (interval ? ` (${interval.map(percent).join(" to ")})` : "");
  return [
    h("div.row", h("h2.answer", isKnown ? named(prediction.label) : "None of these?"), verdictTag(prediction.verdict)),
    h("p.quiet.meaning", VERDICTS[prediction.verdict].text(prediction)),
    bars(probabilities.slice(0, MOST_BARS).map(([name, share]) => [name, share, percent(share)])),
    shares && [
      h("h3", "How much of the photo is each class"),
      shares.length ? bars(shares.slice(0, MOST_BARS).map(([name, share, interval]) => [name, share, percent(share) + range(interval)])) : h("p.quiet", "Most of it is unlike any class, so there are no shares."),
      shares.length > 0 && unfamiliar >= 0.05 && h("p.quiet", `That leaves out ${percent(unfamiliar)} of the photo, which is unlike any class.`),
    ],
  ];
}
