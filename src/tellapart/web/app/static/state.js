// The open project, as the server last described it. Nothing lives only here, so a reload loses nothing.

import { get, post, session } from "./server.js";

const MILLISECONDS_BETWEEN_POLLS = 200;
const watchers = new Set();
let poll = null;
let [asked, accepted] = [0, 0];

export let project = null;

export const isRunning = (job) => ["running", "finishing", "cancelling"].includes(job?.state);
export const stepLink = (...parts) => `#/${[session.project, ...parts.map(encodeURIComponent)].join("/")}`;
export const trainable = () => project.classes.filter((each) => each.count >= 2).length >= 2;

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

/** A look that was overtaken by a later one, or by a change, is dropped. */
export async function refresh(look = false) {
  const [turn, key] = [++asked, session.project];
  const answer = await get("", { look });
  if (key === session.project && (turn > accepted || !project)) accept(answer.project, turn);
}

export async function change(path, json) {
  const key = session.project;
  const answer = await post(path, json);
  if (key === session.project) accept(answer.project, ++asked);
  return answer;
}

export function leaveProject() {
  clearTimeout(poll);
  session.project = project = null;
}

function accept(next, turn) {
  [project, accepted] = [next, turn];
  clearTimeout(poll);
  if (isRunning(project.job)) poll = setTimeout(refresh, MILLISECONDS_BETWEEN_POLLS);
  for (const check of [...watchers]) if (watchers.has(check)) check();
}
