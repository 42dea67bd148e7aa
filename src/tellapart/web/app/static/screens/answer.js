// The model's answer for one photo: its verdict, its probabilities, and the shares of a mixture.

import { bars, h, named, notice } from "../dom.js";
import { listed, measured, percent } from "../words.js";

const MOST_BARS = 6;
const CAUGHT = "It names this class even on a small chance, since it must not be missed.";
const NEVER_SURE = "This model never says “Sure”: its photos were too few or too hard to promise that.";

export const VERDICTS = {
  sure: { title: "Sure", text: () => "In its test, answers like this one were nearly always right." },
  unsure: { title: "Not sure", text: ({ shortlist }) => (shortlist?.length > 1 ? `Look for yourself: it could be any of ${listed(shortlist)}.` : "Look for yourself before you rely on it.") },
  mixture: { title: "Mixture" },
  measured: { title: "Measured" },
  unfamiliar: { title: "Unfamiliar", text: ({ label }) => `This is unlike the photos that it learned from.${label ? ` The nearest is ${listed([label])}, but do not rely on that.` : ""}` },
};

export const verdictTag = (verdict) => h(`span.verdict-tag.${verdict}`, VERDICTS[verdict].title);

const range = ({ low, high, unit }) => `${measured(low)} to ${measured(high, unit)}`;

/** As in the map’s legend: never narrower than it is. */
const outwards = ([low, high]) => `${Math.floor(100 * low)}% to ${Math.ceil(100 * high)}%`;

/** A row of the table of answers, whatever the model's task. */
export function answerCell(answer) {
  const beside = (text) => h("span.quiet", ` ${text}`);
  if (answer.verdict === "unfamiliar") return h("span.quiet", "No answer");
  if ("label" in answer) return [named(answer.label), beside(percent(answer.probability))];
  if ("labels" in answer) return answer.labels ? named(answer.labels.replaceAll(" | ", ", ")) : "No label";
  if ("value" in answer) return [measured(answer.value, answer.unit), beside(`(${range(answer)})`)];
  const shares = Object.entries(answer).filter(([key, share]) => key.startsWith("share_") && share >= 0.05).sort((a, b) => b[1] - a[1]);
  return shares.map(([key, share], index) => [index > 0 && ", ", named(key.slice("share_".length)), beside(percent(share))]);
}

/** One class is the wrong kind of answer for a mixture, so shares take its place. */
export function answerView(view, wantsShares) {
  const { answer, prediction, probabilities, shares, quantity, unmeasured } = view;
  if (answer.error) return notice("bad", answer.error);
  if (shares && (wantsShares || !prediction || answer.verdict === "mixture")) return sharesView(shares, view.unfamiliar);
  const [isKnown, isNumber] = [answer.verdict !== "unfamiliar", "value" in prediction];
  const said = isNumber ? isKnown && measured(answer.value, answer.unit) : prediction.label ?? (prediction.labels.join(", ") || "No label");
  const shown = probabilities.filter(([name], index) => index < MOST_BARS || prediction.labels?.includes(name));
  return [
    wantsShares && unmeasured && notice("warn", unmeasured),
    isKnown && quantity && h("b", named(quantity)),
    h("div.row", h("h2.answer", isKnown ? named(said) : isNumber ? "No number" : "None of these?"), verdictTag(answer.verdict)),
    isKnown && isNumber && h("p", `Likely ${range(answer)}. Nine times in ten, the true number is in such a range.`),
    h("p.quiet.meaning", isNumber && answer.verdict === "sure" ? "That range is narrow enough to go by." : VERDICTS[answer.verdict].text(prediction)),
    view.is_caught && probabilities.some(([, chance]) => chance > answer.probability) && notice("warn", CAUGHT),
    isKnown && bars(shown.map(([name, share]) => [name, share, percent(share)])),
    isKnown && prediction.labels && h("p.quiet", "Each label is given from a chance of its own, which training chose."),
    isKnown && view.is_never_sure && h("p.quiet", NEVER_SURE),
  ];
}

function sharesView(shares, unfamiliar) {
  const row = ([name, share, interval]) => [name, share, interval ? outwards(interval) : percent(share)];
  return [
    h("h2", "How much of the photo is each class"),
    !shares.length && h("p.quiet", "Most of it is unlike any class, so there are no shares."),
    shares.length > 0 && h("p.quiet", shares[0][2] ? "The true share is likely to lie in the range beside each bar." : "Nothing has measured how far off these shares may be, so check the map."),
    bars(shares.slice(0, MOST_BARS).map(row)),
    shares.length > 0 && unfamiliar >= 0.05 && h("p.quiet", `That leaves out ${percent(unfamiliar)} of the photo, which is unlike any class.`),
  ];
}
