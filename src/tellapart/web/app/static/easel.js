// A photo to draw on. Points run from 0 to 1, and a line's width is a share of the photo's longer side.

import { fill, h } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const MOST_POINTS = 10_000;

export class Easel {
  #picture = h("img", { draggable: false, onload: () => this.#draw() });
  #sheet = document.createElementNS(SVG, "svg");
  #canvas = h("div.canvas", this.#picture, this.#sheet);
  #strokes = [];
  #live = null;
  #zoom = 1;
  element = h("div.easel", this.#canvas);

  /** `brush()` gives a colour and a width, or null to erase. A stroke shows until the next `show`. */
  constructor({ brush, onDrawn, onErased }, signal) {
    const listen = (name, act) => this.#sheet.addEventListener(name, act);
    listen("pointerdown", (event) => {
      // A second finger means zooming, and no stroke.
      this.#live = event.isPrimary && !event.button ? { brush: brush(), points: [], erased: new Set() } : null;
      this.#sheet.setPointerCapture(event.pointerId);
      this.#extend(event);
    });
    listen("pointermove", (event) => this.#live && this.#extend(event));
    listen("pointercancel", () => {
      this.#live = null;
      this.#draw();
    });
    listen("pointerup", () => {
      if (!this.#live) return;
      const { brush: used, points, erased } = this.#live;
      this.#strokes = [...this.#strokes.filter(({ id }) => !erased.has(id)), ...(used ? [{ colour: used.colour, line: { points, width: used.width } }] : [])];
      this.#live = null;
      if (used && points.length) onDrawn(used, points);
      else if (erased.size) onErased([...erased]);
    });
    addEventListener("resize", () => this.#draw(), { signal });
  }

  show(src, alt, strokes) {
    if (this.#picture.getAttribute("src") !== src) Object.assign(this.#picture, { src, alt });
    this.#strokes = strokes;
    this.#draw();
  }

  /** Keeps the middle of the view where it is. */
  set zoom(factor) {
    const view = this.element;
    const [x, y] = [(view.scrollLeft + view.clientWidth / 2) / view.scrollWidth, (view.scrollTop + view.clientHeight / 2) / view.scrollHeight];
    this.#zoom = factor;
    this.#draw();
    view.scrollTo(x * view.scrollWidth - view.clientWidth / 2, y * view.scrollHeight - view.clientHeight / 2);
  }

  #extend({ clientX, clientY }) {
    if (this.#live?.brush) {
      const { left, top, width, height } = this.#sheet.getBoundingClientRect();
      const point = [(clientX - left) / width, (clientY - top) / height];
      const { points } = this.#live;
      // What lies beyond the edge is not drawn along it.
      if (point.every((share) => share >= 0 && share <= 1) && points.length < MOST_POINTS) points.push(point.map((share) => +share.toFixed(4)));
    } else if (this.#live) {
      const id = document.elementFromPoint(clientX, clientY)?.dataset.stroke;
      if (id) this.#live.erased.add(id);
    }
    this.#draw();
  }

  #draw() {
    const { naturalWidth: width, naturalHeight: height } = this.#picture;
    if (!width) return;
    const tallest = Math.floor(parseFloat(getComputedStyle(this.element).maxHeight)) - 1;
    this.#canvas.style.width = `${this.#zoom * Math.min(this.element.offsetWidth, (tallest * width) / height)}px`;
    this.#sheet.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const polyline = ({ id = "", colour, line }) => {
      const element = document.createElementNS(SVG, "polyline");
      // With its first point twice, a single tap shows too.
      const points = [...line.points.slice(0, 1), ...line.points].map(([x, y]) => `${x * width},${y * height}`).join(" ");
      const attributes = { points, stroke: colour, "stroke-width": line.width * Math.max(width, height), "data-stroke": id };
      for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
      return element;
    };
    const { brush, points, erased } = this.#live ?? {};
    fill(this.#sheet, this.#strokes.filter(({ id }) => !erased?.has(id)).map(polyline), brush && polyline({ colour: brush.colour, line: { points, width: brush.width } }));
  }
}
