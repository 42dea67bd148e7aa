// The open project, as the server last described it. Nothing lives only here, so a reload loses nothing.

import { get, inProject, post, session } from "./server.js";
import { clearToast, complain } from "./toasts.js";

const [MILLISECONDS_BETWEEN_POLLS, MILLISECONDS_TO_RETRY, FAILURES_TO_TELL] = [200, 1000, 5];
const watchers = new Set();
let poll = null;
let [asked, accepted] = [0, 0];

export let project = null;

export const isRunning = (activity) => ["running", "finishing", "cancelling"].includes(activity?.state);
export const stepLink = (...parts) => `#/${[session.project, ...parts.map(encodeURIComponent)].join("/")}`;
export const trainable = () => project.classes.filter((each) => each.count >= 2).length >= 2;
export const hasClass = (name) => project.classes.some((each) => each.name === name);
/** Whether the model gives a photo one class, and not several labels, a number or shares. */
export const modelSorts = () => project.model?.task === "label";

/** Calls `show` now, and whenever what `pick` takes from the project has changed. */
export function watch(pick, show, signal) {
  let shown;
  const check = () => {
    const now = JSON.stringify([pick(project)]);
    if (now === shown) return;
    shown = now;
    show();
  };
  watchers.add(check);
  signal.addEventListener("abort", () => watchers.delete(check));
  check();
}

/** As `watch`, for a part of the page that is built anew each time. `show` gets a signal that ends with it. */
export function watchPart(pick, show, signal) {
  let part;
  signal.addEventListener("abort", () => part?.abort());
  watch(pick, () => {
    part?.abort();
    part = new AbortController();
    show(part.signal);
  }, signal);
}

/** A look that was overtaken by a later one, or by a change, is dropped. */
export async function refresh(look = false) {
  const [turn, key] = [++asked, session.project];
  const answer = await get("", { look });
  if (key === session.project && (turn > accepted || !project)) accept(answer.project, turn);
}

export async function change(path, json, key = session.project) {
  const answer = await post(inProject(path, key), json);
  if (key !== session.project) return answer;
  // What a message offers to undo or redo, or says is in the way, held before this change.
  if (answer.project.last?.id !== project?.last?.id) clearToast();
  accept(answer.project, ++asked);
  return answer;
}

export function leaveProject() {
  clearTimeout(poll);
  session.project = project = null;
}

function follow(failures = 0) {
  refresh().catch((error) => {
    if (failures === FAILURES_TO_TELL) complain(error);
    clearTimeout(poll);
    if (project) poll = setTimeout(follow, MILLISECONDS_TO_RETRY, failures + 1);
  });
}

function accept(next, turn) {
  [project, accepted] = [next, turn];
  clearTimeout(poll);
  if (isRunning(project.activity)) poll = setTimeout(follow, MILLISECONDS_BETWEEN_POLLS);
  for (const check of [...watchers]) if (watchers.has(check)) check();
}
