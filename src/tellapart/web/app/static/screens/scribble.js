// Step 4, continued: scribbling classes on a photo, to teach how much of a photo is each.

import { emptyState, fill, h, named, notice, toggles } from "../dom.js";
import { Easel } from "../easel.js";
import { inTurn } from "../history.js";
import { keyButton } from "../keys.js";
import { activityPanel } from "../progress.js";
import { Refusal, get, pictureOf } from "../server.js";
import { change, hasClass, isRunning, project, stepLink, watch } from "../state.js";
import { clearToast, complain } from "../toasts.js";
import { amount } from "../words.js";
import { newClass, numberedClasses } from "./shelves.js";

const NUMBERED = 9;
const WIDTHS = [[0.008, "Fine"], [0.025, "Medium"], [0.07, "Broad"]];
const ZOOMS = [[1, "Whole"], [2, "2×"], [4, "4×"]];

// These stay as they are from one photo to the next.
const tool = { label: null, width: WIDTHS[1][0], erases: false };

async function beginAnywhere(signal) {
  const shelf = [project.pile, ...project.classes].find((each) => each.count)?.name;
  const id = project.scribbled.photos[0] ?? (shelf && (await get("/photos", { shelf }, signal))[0]?.id);
  location.replace(id ? stepLink("scribble", id) : stepLink("photos"));
}

export function scribbleScreen(main, signal, id) {
  if (!id) return beginAnywhere(signal);
  const [top, palette, controls, caption, lesson, map] = [h("div.row"), h("div.stack"), h("div.row"), h("figcaption"), h("div.stack"), h("div.stack")];
  let [sheet, zoom, unsaved] = [null, 1, 0];
  const colourOf = (label) => new Map(sheet.colours).get(label) ?? "grey";
  const easel = new Easel({
    // The brush keeps its size on the screen, so zooming in makes it finer.
    brush: () => (tool.erases ? null : { label: tool.label, colour: colourOf(tool.label), width: tool.width / zoom }),
    onDrawn: ({ label, width }, points) => (label ? save("/scribble", { id, label, line: { points, width } }) : newClass(choose)),
    onErased: (strokes) => save("/erase", { id, strokes }),
  }, signal);
  const page = h("div.deck", top, h("div.decision", h("figure", easel.element, controls, caption), h("div.stack", palette, lesson, map)));

  async function save(path, json) {
    clearToast();
    unsaved++;
    await inTurn(() => change(path, json)).catch(complain);
    unsaved--;
    await load();
  }
  async function load() {
    if (unsaved) return;
    try {
      const answer = await get("/scribbles", { id }, signal);
      if (unsaved) return;
      sheet = answer;
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 422)) throw error;
      return fill(main, h("div.page", emptyState("That photo is no longer there", error.message, h("a.button.primary", { href: stepLink("photos") }, "Choose a photo"))));
    }
    if (!page.isConnected) fill(main, h("div.page.broad", page, h("div.floating", activityPanel(signal))));
    easel.show(pictureOf(sheet.photo, true), sheet.photo.name, sheet.strokes.map((each) => ({ ...each, colour: colourOf(each.label) })));
    caption.textContent = sheet.photo.path;
    showTools();
  }
  function choose(label) {
    Object.assign(tool, { label, erases: false });
    showTools();
  }
  function showTools() {
    const names = numberedClasses();
    if (!hasClass(tool.label)) tool.label = names[0] ?? null;
    const set = (changes) => {
      Object.assign(tool, changes);
      showTools();
    };
    const pen = (name, index) => {
      const swatch = h("i.swatch");
      swatch.style.background = colourOf(name);
      return keyButton("", index < NUMBERED ? String(index + 1) : null, [swatch, named(name)], () => choose(name), { "aria-pressed": String(!tool.erases && name === tool.label) });
    };
    const { photos } = project.scribbled;
    const go = (key, text, to) => keyButton(".plain", key, text, () => (location.hash = stepLink("scribble", to)), { disabled: !to || to === id });
    const nextScribbled = photos[(photos.indexOf(id) + 1) % photos.length];
    fill(top, h("h1", "Scribble"), h("span.quiet.grow", `${amount(photos.length, "photo")} scribbled`),
      h("div.row", go("ArrowLeft", "Previous", sheet.neighbours[0]), go("ArrowRight", "Next", sheet.neighbours[1]), go("s", "Next scribbled", nextScribbled)));
    fill(palette,
      h("p.quiet", names.length ? "Draw a few strokes inside each class, the background too. There is no need to fill anything in." : "Make a class for each kind of area in the photo, the background too. Then draw a few strokes inside each."),
      h("div.answers.palette", names.map(pen), names.length > 0 && keyButton("", "e", "Eraser", () => set({ erases: true }), { "aria-pressed": String(tool.erases) })),
      h("div.row", keyButton(names.length < 2 ? ".primary" : ".plain", "n", "New class", () => newClass(choose))),
    );
    fill(controls, toggles("Brush", WIDTHS, tool.width, (width) => set({ width, erases: false })), toggles("Zoom", ZOOMS, zoom, (factor) => {
      easel.zoom = zoom = factor;
      showTools();
    }));
  }
  async function showMap() {
    const { run, task } = project.model ?? {};
    if (task !== "masks") return fill(map);
    fill(map, h("p.quiet", "Drawing the model’s map…"));
    const { picture, error } = await get("/map", { id }, signal).catch((fault) => ({ error: fault.message }));
    if (signal.aborted || run !== project.model?.run) return;
    fill(map, picture ? [h("img.map", { src: picture, alt: "The model’s map of this photo" }), h("p.quiet", "Where the map is wrong, scribble the right class and learn again.")] : notice("warn", error));
  }

  watch((now) => [now.last, now.classes, now.pile, now.model?.run], load, signal);
  watch((now) => [now.scribbled.classes, now.model?.run, now.model?.stale, now.activity?.state], () => {
    page.inert = isRunning(project.activity);
    fill(lesson, learning());
  }, signal);
  watch((now) => now.model?.run, showMap, signal);
}

function learning() {
  const { scribbled, model, activity } = project;
  if (scribbled.classes.length < 2) return notice("info", "Once two classes have scribbles, the model can learn how much of a photo is each.");
  const isOwn = model?.source === "scribbles";
  const learn = keyButton(isOwn && !model.stale ? "" : ".primary", "r", isOwn ? "Learn again" : "Learn from the scribbles", () => inTurn(() => isRunning(project.activity) || change("/train", { source: "scribbles" })));
  return [
    activity?.kind === "training" && activity.error && notice("bad", activity.error),
    h("div.row", learn, isOwn && h("a.button", { href: stepLink("try") }, "Try it on new photos")),
  ];
}
