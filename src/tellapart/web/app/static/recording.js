// Takes a class's photos with the webcam. Each recording becomes one group.

import { sendFiles } from "./adding.js";
import { openCamera, pause } from "./camera.js";
import { closeButton, openDialog } from "./dialogs.js";
import { fill, h, notice } from "./dom.js";
import { keyButton } from "./keys.js";
import { project } from "./state.js";
import { amount, quoted, shelfTitle } from "./words.js";

const [MILLISECONDS_APART, MOST_FRAMES] = [300, 30];

function adviceFor(shelf) {
  const { recordings = 0, once_recorded: once } = project.classes.find((each) => each.name === shelf) ?? {};
  if (once) {
    return notice("warn", h("p", h("b", "Now make a second recording."), " Take another example if you have one, or change the background or the light. Without it there is no telling whether the model learned the thing or the scene."));
  }
  if (recordings) return notice("good", `${amount(recordings, "recording")} saved. The more they differ, the better.`);
  return h("p.quiet", "Hold the thing up to the camera, and turn it slowly while you record.");
}

export async function record(shelf) {
  const closed = new AbortController();
  const [stage, advice, controls] = [h("div.stage", h("p.quiet", "Waiting for the camera…")), h("div"), h("div.row.end", closeButton())];
  const dialog = openDialog(`Record ${quoted(shelfTitle(shelf))}`, h("div.stack", stage, advice, controls), ".wide");
  dialog.addEventListener("close", () => closed.abort());
  let camera;
  try {
    camera = await openCamera(closed.signal);
  } catch (error) {
    stage.remove();
    return fill(advice, notice("bad", error.message));
  }
  fill(stage, camera.video);

  function offer(message = adviceFor(shelf)) {
    const start = keyButton(".primary", "r", "Record", take);
    fill(advice, message);
    fill(controls, camera.chooser, closeButton("Done"), start);
    start.focus();
  }
  async function take() {
    let isOn = true;
    const [frames, bar] = [[], h("progress", { max: MOST_FRAMES, value: 0, "aria-label": "Photos taken" })];
    const [stop, count] = [keyButton(".primary", "r", "Stop", () => (isOn = false)), h("p.taken")];
    fill(advice, count, bar);
    fill(controls, stop);
    stop.focus();
    stage.classList.add("recording");
    while (isOn && !closed.signal.aborted && frames.length < MOST_FRAMES) {
      const file = await camera.frame();
      if (file) bar.value = frames.push({ path: `${String(frames.length + 1).padStart(2, "0")}.jpg`, file });
      count.textContent = `Recording: ${amount(frames.length, "photo")}`;
      await pause(MILLISECONDS_APART);
    }
    stage.classList.remove("recording");
    stop.disabled = true;
    if (closed.signal.aborted) return;
    await sendFiles(frames, { shelf, recorded: true }).then(() => offer(), (error) => offer(notice("bad", error.message)));
  }
  offer();
}
