// One photo of a grid, large.

import { closeButton, openDialog } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { keyButton } from "./keys.js";
import { pictureOf } from "./server.js";
import { stepLink } from "./state.js";
import { number } from "./words.js";

export function view(grid, index) {
  const [stage, caption] = [h("div.stage"), h("span.quiet.grow")];
  const scribble = keyButton("", "s", "Scribble", async () => {
    dialog.close();
    location.hash = stepLink("scribble", (await grid.photoAt(index)).id);
  });
  const controls = h("div.row.end", caption, scribble, h("div.row", keyButton("", "ArrowLeft", "Previous", () => show(-1)), keyButton("", "ArrowRight", "Next", () => show(1)), closeButton()));
  const dialog = openDialog("Photo", h("div.stack", stage, controls), ".wide");
  async function show(step) {
    const at = (index = (index + step + grid.count) % grid.count);
    const photo = await grid.photoAt(at);
    if (!photo || at !== index) return;
    dialog.querySelector("h2").textContent = photo.path;
    caption.textContent = `${number(at + 1)} of ${number(grid.count)}`;
    fill(stage, h("img", { src: pictureOf(photo, true), alt: photo.name }));
  }
  show(0);
}
