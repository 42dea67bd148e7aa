// Step 2, continued: another of the project's models against the one in use, on the same photos.

import { button, fill, h, named, notice } from "../dom.js";
import { activityPanel } from "../progress.js";
import { get, pictureOf } from "../server.js";
import { change, isRunning, project, stepLink, watch } from "../state.js";
import { amount, measured } from "../words.js";
import { use, versionTitle } from "./versions.js";

const GROUPS = { fixed: "The new one does better on these", broken: "The old one did better on these" };

export async function compareScreen(main, signal, run) {
  const [models, results] = [h("div.pair"), h("div.stack")];
  const runs = [run, project.model?.run].sort();
  if (!project.versions.some((each) => each.run === run && each.comparable)) return location.replace(stepLink("train"));
  if (!isRunning(project.activity)) await change("/compare", { run });
  signal.throwIfAborted();
  fill(main, h("div.page", h("div.row.apart", h("h1", "Compare"), h("a.button.plain", { href: stepLink("train") }, "All models")), models, activityPanel(signal), results));
  watch((now) => [now.model?.run, now.versions, isRunning(now.activity)], () => fill(models, runs.map(side)), signal);
  watch((now) => now.activity?.state, async () => {
    if (isRunning(project.activity)) return fill(results);
    const contest = await get("/comparison", {}, signal);
    const again = button("", "Compare them", () => change("/compare", { run: runs.find((each) => each !== project.model.run) }));
    if (contest?.old === runs[0] && contest.new === runs[1]) fill(results, contest.rounds.map(round), contest.refusal && refusal(contest));
    else fill(results, notice(project.activity.error ? "bad" : "info", h("p", project.activity.error ?? "They have not been compared."), again));
  }, signal);
}

function side(run, index) {
  const version = project.versions.find((each) => each.run === run);
  const choice = run === project.model?.run ? h("b", "In use") : button("", "Use", () => use(version), { disabled: isRunning(project.activity) });
  return version && h("section.card.row.apart.side", h("div", h("h2", index ? "The new one" : "The old one"), versionTitle(version)), choice);
}

function refusal({ refusal: cause }) {
  const advice = "The fairest test is on photos that are new to both. Add some to the project, and compare before you train again.";
  return notice("info", h("div", h("p", advice), h("details", h("summary", "Why the present photos do not serve"), cause)));
}

function round({ title, sentences: [first, ...rest], changes, more }) {
  const said = (answer) => named(typeof answer === "number" ? measured(answer) : answer || "no label");
  const figure = ({ photo, change: { true: truth, old, new: now } }) => h("figure",
    h("div.stage", h("img", { src: pictureOf(photo), alt: photo.name, title: photo.path, loading: "lazy" })),
    h("figcaption", h("b", said(truth)), h("small", "old: ", said(old)), h("small", "new: ", said(now))));
  const group = ([kind, heading]) => {
    const own = changes.filter((each) => each.change.change === kind);
    return own.length > 0 && [h("h3", heading), h("div.changes", own.map(figure))];
  };
  return h("section.card.stack", h("h2", title), h("p.headline", first), h("p", rest.join(" ")), Object.entries(GROUPS).map(group), more > 0 && h("p.quiet", `They differ on ${amount(more, "more photo")}.`));
}
