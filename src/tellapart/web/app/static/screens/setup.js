// The choices before a training: what to learn from, for how long, and what else is asked of the model.

import { fill, h, select } from "../dom.js";
import { session } from "../server.js";
import { change, project, trainable } from "../state.js";
import { amount } from "../words.js";

const BUDGETS = [
  [0, "Quick", "Usually seconds. Start here."],
  [60, "1 minute", "Tries a few more things."],
  [300, "5 minutes", "May help with hard classes."],
  [1800, "30 minutes", "For the last few percent."],
];
const SOURCES = [
  ["classes", "The classes", "To give a photo one class."],
  ["scribbles", "The scribbles", "To say how much of a photo is each class."],
  ["table", "A table", "It has labels or a number for each photo."],
];
const TASKS = [
  ["label", "One class", "Such as oak or elm."],
  ["several", "Several labels", "Any number of them, or none."],
  ["number", "A number", "Such as a grade or an amount."],
];
const SHARES = [0.9, 0.95, 0.98, 0.99];

// What was last sent, so that a refusal does not cost the user their choices.
let sent = {};

export function sources() {
  const isThere = { classes: trainable(), scribbles: project.scribbled.classes.length >= 2, table: project.tables.length > 0 };
  return SOURCES.filter(([source]) => isThere[source]);
}

function radios(legend, name, options, chosen, onchange) {
  const option = ([value, title, text]) => h("label.option", h("input", { type: "radio", name, value, checked: value === chosen, onchange }), h("span", h("b", title), h("small", text)));
  return h("fieldset", h("legend", legend), h("div.options", options.map(option)));
}

const budgets = () => radios("How long may it take?", "seconds", BUDGETS, 0);
const tick = (properties, title, text, ...more) => h("label.option", h("input", { type: "checkbox", ...properties }), h("span", h("b", title), h("small", text), more));

function fromClasses(last, warnings) {
  const used = project.classes.filter((each) => each.count);
  const photos = used.reduce((sum, each) => sum + each.count, 0);
  const shares = [...new Set([...SHARES, last.share ?? SHARES[1]])].map((share) => [share, `${+(100 * share).toFixed(1)}%`]);
  const isCatching = used.some((each) => each.name === last.catch);
  const goal = h("fieldset.row", { hidden: !isCatching, disabled: !isCatching },
    "Find at least", select(shares, last.share ?? SHARES[1], { name: "share", "aria-label": "Share to find" }),
    "of", select(used.map(({ name }) => [name, name]), last.catch, { name: "catch", "aria-label": "Class to find" }));
  const onchange = ({ target }) => (goal.hidden = goal.disabled = !target.checked);
  return [
    h("p.lead", `The model learns from your ${amount(photos, "photo")} in ${amount(used.length, "class")}, and is tested on photos that it did not learn from.`),
    warnings(),
    budgets(),
    tick({ name: "compose", checked: Boolean(last.compose) }, "Also measure mixtures", "For photos that show several classes side by side, such as sand among gravel: says how much there is of each. Training takes longer."),
    tick({ checked: isCatching, onchange }, "One class must not be missed", "Such as a crack or a disease. The model names it even on a small chance, at the price of more false alarms.", goal),
  ];
}

function fromScribbles() {
  const { photos, classes } = project.scribbled;
  return h("p.lead", `The model learns ${amount(classes.length, "class")} from your scribbles on ${amount(photos.length, "photo")}.`);
}

function fromTable(last) {
  const tables = [...(project.tables.length > 1 ? [["", "Whichever have the labels"]] : []), ...project.tables.map(({ id, name }) => [id, name])];
  return [
    h("p.lead", "The table needs a column with the photos’ file names, and one with what to learn."),
    h("div.fields",
      h("label.field", "Table", select(tables, last.table, { name: "table" })),
      h("label.field", "Column", h("input", { type: "text", name: "column", value: last.column ?? "", placeholder: "Only if it could be several", autocomplete: "off" })),
    ),
    radios("What does it say of each photo?", "task", TASKS, TASKS.some(([task]) => task === last.task) ? last.task : "label"),
    budgets(),
  ];
}

function lastChoices() {
  const { activity, model } = project;
  if (sent.key === session.project && ["failed", "cancelled"].includes(activity?.state)) return sent.choices;
  if (!model) return {};
  const { source, task, composes, catch: goal, table } = model;
  return { source, task, compose: composes && source === "classes", catch: goal?.label, share: goal?.share, table: table?.id, column: table?.column };
}

export function setupForm(warnings) {
  const [offered, last, part] = [sources(), lastChoices(), h("div.stack")];
  let [source] = offered.find(([name]) => name === last.source) ?? offered[0];
  const show = () => fill(part, { classes: fromClasses, scribbles: fromScribbles, table: fromTable }[source](last, warnings));
  const onchange = ({ target }) => {
    source = target.value;
    show();
  };
  const go = h("button.primary.large", project.model && !project.model.opened ? "Train again" : "Train");
  const onsubmit = (event) => {
    event.preventDefault();
    const { seconds, compose, share, ...rest } = Object.fromEntries(new FormData(event.target));
    sent = { key: session.project, choices: { ...rest, source, seconds: Number(seconds) || null, compose: Boolean(compose), share: share && Number(share) } };
    go.disabled = true;
    return change("/train", sent.choices).finally(() => (go.disabled = false));
  };
  show();
  return h("form.stack", { onsubmit }, offered.length > 1 && radios("What should it learn from?", "source", offered, source, onchange), part, h("div.row", go));
}
