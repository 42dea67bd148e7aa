// Step 5: trying the model on new photos or the webcam, and taking it away.

import { button, fill, h, named } from "../dom.js";
import { acceptDrops, pickFiles, whileStaying } from "../files.js";
import { ask, get, inProject, link } from "../server.js";
import { isRunning, project, watch, watchPart } from "../state.js";
import { complain } from "../toasts.js";
import { amount, listed, number } from "../words.js";
import { answerCell, verdictTag } from "./answer.js";
import { BAD_WIDTH, Bench } from "./bench.js";
import { noModel, staleNotice } from "./check.js";
import { openModel, openModelButton } from "./versions.js";

const [AT_ONCE, MOST_ROWS] = [3, 100];
const isHidden = ({ path }) => /(^|\/)(\.|thumbs\.db$|desktop\.ini$)/i.test(path);

// These outlive the screen, so that a batch goes on while the user looks elsewhere.
const [sources, news] = [new Map(), new EventTarget()];
let unanswered = 0;

async function answerAll(chosen, span) {
  const [address, waiting, failures] = [inProject("/try"), chosen.values(), []];
  async function answerSome() {
    for (const source of waiting) {
      const query = { name: source.path, keep: true, span };
      await ask("POST", address, { query, body: source.file }).then(({ id }) => sources.set(id, source), (error) => failures.push([source, error]));
      unanswered--;
      news.dispatchEvent(new Event("answer"));
    }
  }
  unanswered += chosen.length;
  await whileStaying(Promise.all(Array.from({ length: AT_ONCE }, answerSome)));
  if (failures.length) complain(new Error(`${amount(failures.length, "photo")} got no answer, such as ${failures[0][0].path}. ${failures[0][1].message}`));
}

export function tryScreen(main, signal) {
  watchPart((now) => now.model?.run ?? isRunning(now.activity), (part) => {
    fill(main, project.model ? page(part) : h("div.page", h("h1", "Try"), noModel("Once it is trained, you can show it new photos or the webcam here. A model that was trained elsewhere can be tried too.", openModelButton())));
  }, signal);
}

function page(signal) {
  const bench = new Bench(list, signal);
  const [tools, table, stale, status] = [h("div.row"), h("div"), h("div"), h("span.quiet", { role: "status" })];
  const invitation = h("div.dropzone.roomy", h("h2", "Drop new photos here"), h("p", "Use photos that the model has not seen. They are only looked at, and do not join the project."));

  function offer(isLive, isShowing) {
    const stop = button(".primary", "Stop the webcam", () => {
      bench.clear();
      offer(false, false);
    });
    const start = button("", "Webcam", () => {
      offer(true, true);
      return bench.showCamera(() => offer(false, true));
    });
    fill(tools, button(isLive ? "" : ".primary", "Choose photos", () => pickFiles(tryAll)), button("", "A folder", () => pickFiles(tryAll, { folder: true })), isLive ? stop : start, status);
    invitation.hidden = isShowing;
  }
  function show(source) {
    offer(false, true);
    return bench.showFile(source);
  }
  async function tryAll(pending) {
    // A file that the browser cannot read is sent empty, so that it still gets its row.
    const chosen = (await pending).filter((each) => !isHidden(each)).map(({ path, file }) => ({ path, file: file ?? new Blob() }));
    if (chosen.length === 1 && /\.onnx$/i.test(chosen[0].path)) return openModel(chosen);
    if (!bench.span) return complain(new Error(`No photo was tried. ${BAD_WIDTH}`));
    if (chosen.length) await Promise.all([show(chosen[0]), answerAll(chosen, bench.span)]);
  }
  async function list() {
    const answers = await get("/tried", {}, signal);
    const reopen = (id) => sources.has(id) && (() => show(sources.get(id)).then(() => bench.element.scrollIntoView({ block: "nearest" })));
    fill(table, answers.length > 0 && answersCard(answers, reopen, () => ask("DELETE", "/tried").then(list)));
  }
  function showProgress() {
    status.textContent = unanswered ? `${number(unanswered)} to go…` : "";
    if (!unanswered) list();
  }

  offer(false, false);
  showProgress();
  news.addEventListener("answer", showProgress, { signal });
  watch((now) => now.model?.stale, () => fill(stale, project.model && staleNotice()), signal);
  return acceptDrops(h("div.page.broad", h("div.row.apart", h("h1", "Try"), tools), project.model.opened && h("p.quiet", `The model is ${listed([project.model.opened])}.`), stale, invitation, bench.element, table, download()), tryAll);
}

function answersCard(answers, reopen, clear) {
  const row = ({ id, path, error, ...answer }) => h("tr",
    h("td", reopen(id) ? button(".link", named(path), reopen(id)) : named(path)),
    error ? h("td", { colSpan: 2 }, error) : [h("td", answerCell(answer)), h("td", verdictTag(answer.verdict))],
  );
  return h("section.card.stack",
    h("div.row", h("h2.grow", amount(answers.length, "answer")), h("a.button", { href: link("/answers.csv"), download: "" }, "Download as CSV"), button(".plain", "Clear", clear)),
    h("table", h("thead", h("tr", ["Photo", "Answer", "Verdict"].map((title) => h("th", title)))), h("tbody", answers.slice(-MOST_ROWS).reverse().map(row))),
    answers.length > MOST_ROWS && h("p.quiet", `These are the latest ${MOST_ROWS}. The CSV has them all, and opens in any spreadsheet.`),
  );
}

function download() {
  return h("section.card.row.apart",
    h("div", h("h2", "Take the model with you"), h("p.quiet", "One file in the ONNX format, which runs on other computers too. It holds none of your photos.")),
    h("div.row", h("a.button", { href: link("/model.onnx"), download: "" }, "Download the model"), openModelButton(".plain")),
  );
}
