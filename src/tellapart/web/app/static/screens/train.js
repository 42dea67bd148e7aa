// Step 2: training.

import { emptyState, fill, h, notice } from "../dom.js";
import { jobPanel } from "../progress.js";
import { change, isRunning, project, stepLink, trainable, watch } from "../state.js";
import { amount, listed } from "../words.js";

const BUDGETS = [
  [0, "Quick", "Usually seconds. Start here."],
  [60, "1 minute", "Tries a few more things."],
  [300, "5 minutes", "May help with hard classes."],
  [1800, "30 minutes", "For the last few percent."],
];

export function trainScreen(main, signal) {
  const [news, body] = [h("div.stack"), h("div.stack")];
  let wasRunning = false;
  fill(main, h("div.page", h("h1", "Train"), news, jobPanel(signal), body));
  watch((now) => [now.job?.state, now.classes, now.model?.stale], () => {
    const job = project.job?.kind === "training" ? project.job : null;
    if (wasRunning && job?.state === "done") location.hash = stepLink("check");
    wasRunning = isRunning(job);
    if (isRunning(project.job)) {
      fill(news, h("p.lead", "The model is learning. You can look around, reload this page, or come back later."));
      return fill(body);
    }
    fill(news, trainable() && [lead(), ending(job), warnings()]);
    fill(body, trainable() ? form() : emptyState("Not enough photos yet", "Training needs two classes or more, with at least two photos in each. Ten of each is a better start.", h("a.button.primary", { href: stepLink("photos") }, "Add photos")));
  }, signal);
}

function lead() {
  const used = project.classes.filter((each) => each.count);
  const photos = used.reduce((sum, each) => sum + each.count, 0);
  return h("p.lead", `The model learns from your ${amount(photos, "photo")} in ${amount(used.length, "class")}, and is tested on photos that it did not learn from.`);
}

function ending(job) {
  if (job?.state === "failed") return notice("bad", h("p", h("b", "Training did not work. "), job.error));
  if (job?.state === "cancelled") return notice("info", `Training was cancelled.${project.model ? " You still have the model from before." : ""}`);
  if (project.model?.stale) return notice("info", "The photos have changed since the last training. Train again to bring the model up to date.");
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

function form() {
  const option = ([seconds, title, text]) => h("label.option", h("input", { type: "radio", name: "seconds", value: seconds, checked: !seconds }), h("span", h("b", title), h("small", text)));
  const compose = h("input", { type: "checkbox", checked: Boolean(project.model?.composes) });
  const onsubmit = (event) => {
    event.preventDefault();
    return change("/train", { seconds: Number(new FormData(event.target).get("seconds")) || null, compose: compose.checked });
  };
  return h("form.stack", { onsubmit },
    h("fieldset", h("legend", "How long may it take?"), h("div.options", BUDGETS.map(option))),
    h("label.option", compose, h("span", h("b", "Also measure mixtures"), h("small", "For photos that show several classes side by side, such as sand among gravel: says how much there is of each. Training takes longer."))),
    h("div.row", h("button.primary.large", project.model ? "Train again" : "Train")),
  );
}
