// The project's models: going back to one, and adding one from a file.

import { button, h, named, notice } from "../dom.js";
import { pickFiles, whileStaying } from "../files.js";
import { ask } from "../server.js";
import { change, project, refresh, stepLink } from "../state.js";
import { toast } from "../toasts.js";
import { amount, number, percent, quoted, timeGiven } from "../words.js";

const TASKS = { several: "several labels", number: "a number", masks: "shares" };

export const use = ({ run }) => change("/use-version", { run });

export async function openModel([{ path, file }]) {
  toast(`Opening ${quoted(path)}…`);
  await whileStaying(ask("PUT", "/model", { query: { name: path }, body: file }));
  await refresh();
  toast(`${quoted(path)} is the model now.${project.versions.length > 1 ? " The one from before is kept, under Train." : ""}`);
}

export const openModelButton = (kind = "") => button(kind, "Open a model file", () => pickFiles(openModel, { accept: ".onnx", multiple: false }));

export function rescued() {
  const [latest] = project.versions;
  if (!latest?.unfinished || latest.run === project.model?.run) return null;
  const score = latest.score ? `, which was right on ${percent(latest.score.accuracy)}` : "";
  return notice("warn", h("p", `The last training was broken off. It had saved its best model so far${score}.`), button("", "Use that model", () => use(latest)));
}

export function versionTitle({ run, budget, photos, task, opened, unfinished, composes, catch: goal }) {
  // A run is named by its local time.
  const when = new Date(run.replace(/^(....)(..)(..)-(..)(..)(..).*/, "$1-$2-$3T$4:$5:$6")).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const traits = [TASKS[task] ? `, for ${TASKS[task]}` : composes && ", with mixtures", goal && [", to find ", named(quoted(goal.label))], unfinished && ", broken off"];
  return [opened ? named(opened) : timeGiven(budget), traits, h("small", when, photos > 0 && `, ${amount(photos, "photo")}`)];
}

export function versionsCard() {
  const figures = ({ score, headline }) => (score ? [`${percent(score.accuracy)} of ${number(score.n)} right`, h("small", `likely ${score.interval.map(percent).join(" to ")}`)] : h("small", headline ?? "No score"));
  const actions = (version) => [version.comparable && h("a.button.plain", { href: stepLink("compare", version.run) }, "Compare"), button("", "Use", () => use(version))];
  const row = (version) => h("tr", h("td", versionTitle(version)), h("td", figures(version)), h("td.figure", h("div.row", version.run === project.model?.run ? h("b", "In use") : actions(version))));
  return project.versions.length > 1 && h("section.card.stack.versions",
    h("h2", "Your models"),
    h("p.quiet", "Training again keeps the earlier ones. Their scores may come from different photos, so compare one with the model in use to see which is better."),
    h("table", h("thead", h("tr", ["Training", "Score", ""].map((title) => h("th", title)))), h("tbody", project.versions.map(row))),
  );
}
