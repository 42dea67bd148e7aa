// Shows one photo, or the live camera, beside the model's answer.

import { openCamera, pause } from "../camera.js";
import { fill, h, notice, toggles } from "../dom.js";
import { ask } from "../server.js";
import { project } from "../state.js";
import { answerView } from "./answer.js";

const MILLISECONDS_BETWEEN_FRAMES = 100;
const NO_MIXTURES = "To see how much of a photo is each class, train again with “Also measure mixtures” ticked.";
export const BAD_WIDTH = "The width must be from 0.5 to 100 training photos.";
const LAYERS = {
  photo: ["Photo", ""],
  heat: ["Heat map", "The brightest parts spoke most for the answer. They should lie on the thing, and not on the background."],
  map: ["Mixture", "Each part is coloured by its class."],
};

const LAYERS_OF = { label: ["photo", "heat", "map"], masks: ["photo", "map"] };

export class Bench {
  #stage = h("div.stage");
  #answer = h("div.stack.result");
  #switches = h("div.row");
  #caption = h("figcaption");
  #span = h("input", { type: "number", min: 0.5, max: 100, step: "any", value: 1, required: true, onchange: () => this.#again() });
  #layer = project.model.task === "masks" ? "map" : "photo";
  #source = null;
  #showing = new AbortController();
  element = h("div.decision", { hidden: true }, h("figure", this.#stage, this.#switches, this.#caption), this.#answer);

  /** `onKept` is called when a photo’s row in the table may have changed. */
  constructor(onKept, signal) {
    this.onKept = onKept;
    signal.addEventListener("abort", () => this.clear());
  }

  /** Null while the width that is typed is not allowed. */
  get span() {
    return this.#span.validity.valid ? Number(this.#span.value) : null;
  }

  clear() {
    this.#showing.abort();
    [this.#showing, this.#source, this.element.hidden] = [new AbortController(), null, true];
    return this.#showing.signal;
  }

  async showFile(source) {
    this.#showing.abort();
    const { signal } = (this.#showing = new AbortController());
    this.#source = source;
    if (!this.span) {
      this.#frame(source.path);
      return fill(this.#answer, notice("bad", BAD_WIDTH));
    }
    const query = { name: source.path, keep: true, layer: this.#layer, span: this.span };
    const view = await ask("POST", "/try", { query, body: source.file, signal });
    fill(this.#stage, view.picture ? h("img", { src: view.picture, alt: `${LAYERS[this.#layer][0]}: ${source.path}` }) : h("p.quiet", "No picture"));
    this.#frame(source.path);
    fill(this.#answer, answerView(view, this.#layer === "map"));
    return this.onKept();
  }

  /** Runs until something else is shown. One frame is on its way at a time, so answers never lag behind. */
  async showCamera(onFault) {
    const signal = this.clear();
    const overlay = h("img.overlay", { alt: "", hidden: true });
    fill(this.#stage, h("p.quiet", "Waiting for the camera…"));
    fill(this.#answer);
    this.#frame("");
    try {
      const camera = await openCamera(signal);
      fill(this.#stage, camera.video, overlay, camera.chooser);
      while (!signal.aborted) {
        const body = !document.hidden && (await camera.frame());
        if (!this.span) fill(this.#answer, notice("bad", BAD_WIDTH));
        else if (body) {
          const layer = this.#layer === "photo" ? null : this.#layer;
          const view = await ask("POST", "/try", { query: { layer, span: this.span }, body, signal });
          if (view.picture) overlay.src = view.picture;
          overlay.hidden = !view.picture;
          fill(this.#answer, answerView(view, layer === "map"));
        }
        await pause(MILLISECONDS_BETWEEN_FRAMES);
      }
    } catch (error) {
      if (signal.aborted) return;
      this.#showing.abort();
      fill(this.#stage, h("p.quiet", "The camera is off"));
      fill(this.#answer, notice("bad", error.message));
      onFault();
    }
  }

  #again() {
    return this.#source ? this.showFile(this.#source) : this.#frame("");
  }

  #frame(name) {
    const choose = (layer) => {
      this.#layer = layer;
      return this.#again();
    };
    const lacksMap = this.#layer === "map" && !project.model.composes;
    const { task, has_heat_map: hasHeat } = project.model;
    const layers = (LAYERS_OF[task] ?? ["photo", "heat"]).filter((layer) => hasHeat || layer !== "heat").map((layer) => [layer, LAYERS[layer][0]]);
    const scale = (!this.span || (this.#layer === "map" && !lacksMap && task === "label")) && h("label.row.quiet", "It is", this.#span, "training photos wide");
    fill(this.#switches, toggles("Show", layers, this.#layer, choose), scale);
    fill(this.#caption, lacksMap ? notice("info", NO_MIXTURES) : LAYERS[this.#layer][1] || name);
    this.element.hidden = false;
  }
}
