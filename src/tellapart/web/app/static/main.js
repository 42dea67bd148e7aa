// Starts the page, and shows the screen that the address names: #/PROJECT/STEP/DETAIL.

import { emptyState, fill, h } from "./dom.js";
import { showPlainFrame, showProjectFrame } from "./frame.js";
import { checkScreen } from "./screens/check.js";
import { compareScreen } from "./screens/compare.js";
import { homeScreen } from "./screens/home.js";
import { labelScreen } from "./screens/label.js";
import { photosScreen } from "./screens/photos.js";
import { reviewScreen } from "./screens/review.js";
import { scribbleScreen } from "./screens/scribble.js";
import { sortScreen } from "./screens/sort.js";
import { trainScreen } from "./screens/train.js";
import { tryScreen } from "./screens/try.js";
import { Refusal, get, post, session, takeToken } from "./server.js";
import { leaveProject, project, refresh } from "./state.js";
import { clearToast, complain } from "./toasts.js";

const SCREENS = { photos: photosScreen, train: trainScreen, compare: compareScreen, check: checkScreen, review: reviewScreen, label: labelScreen, sort: sortScreen, scribble: scribbleScreen, try: tryScreen };
const STEP_OF = { compare: "train", review: "check", sort: "label", scribble: "label" };
const MILLISECONDS_BETWEEN_SIGNS = 30_000;
const main = document.querySelector("main");
let [visit, home, token, isOver] = [new AbortController(), null, null, false];

function showOnly(title, text, ...actions) {
  visit.abort();
  leaveProject();
  clearToast();
  showPlainFrame();
  fill(main, h("div.page", emptyState(title, text, ...actions)));
}

const showLocked = () => showOnly("This page is locked", "To keep your photos private, only the page that tellapart opens can see them. Start tellapart again, and use the page that it opens.");

async function quit() {
  await post("/api/quit");
  isOver = true;
  showOnly("tellapart has quit", "Everything is saved. You can close this tab.");
}

async function show(signal) {
  const [key, step, detail] = location.hash.slice(2).split("/");
  if (!key) {
    if (home.only) return location.replace(`#/${home.only}/photos`);
    leaveProject();
    clearToast();
    showPlainFrame(quit);
    return homeScreen(main, signal);
  }
  if (key !== session.project || !project) {
    leaveProject();
    clearToast();
    session.project = key;
    await refresh(true);
    if (signal.aborted) return;
  }
  const known = Object.hasOwn(SCREENS, step) ? step : "photos";
  showProjectFrame(STEP_OF[known] ?? known, !home.only, quit, signal);
  return SCREENS[known](main, signal, detail && decodeURIComponent(detail));
}

async function route() {
  visit.abort();
  if (token !== (token = takeToken())) {
    // The app has been started again, and pictures need its new key.
    [home, isOver] = [null, false];
    leaveProject();
  }
  if (isOver) return;
  if (!token) return showLocked();
  visit = new AbortController();
  try {
    home ??= await get("/api/home");
    session.readKey = home.read_key;
    main.scrollTop = 0;
    await show(visit.signal);
  } catch (error) {
    if (error.status === 401) showLocked();
    else if (error instanceof Refusal) showOnly("That cannot be opened", error.message, h("a.button", { href: "/" }, "Back to the start"));
    else if (error.name !== "AbortError") throw error;
  }
}

const sayPresent = () => home && !isOver && post("/api/present").catch(() => {});

addEventListener("hashchange", route);
addEventListener("storage", ({ key }) => key === "token" && route());
// The folder may have been changed in a file manager meanwhile.
addEventListener("focus", () => project && refresh(true));
// A file that misses its target would replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Refusal || event.reason?.name === "AbortError") event.preventDefault();
  complain(event.reason);
});
await route();
sayPresent();
setInterval(sayPresent, MILLISECONDS_BETWEEN_SIGNS);
