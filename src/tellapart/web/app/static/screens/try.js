// Step 5: trying the model on new photos or the webcam, and taking it away.

import { button, fill, h, named } from "../dom.js";
import { acceptDrops, pickFiles } from "../files.js";
import { ask, get, link } from "../server.js";
import { isRunning, project, watch } from "../state.js";
import { amount, number, percent } from "../words.js";
import { verdictTag } from "./answer.js";
import { Bench } from "./bench.js";
import { noModel, staleNotice } from "./check.js";

const [AT_ONCE, MOST_ROWS] = [3, 100];
const isHidden = ({ path }) => /(^|\/)(\.|thumbs\.db$|desktop\.ini$)/i.test(path);

export function tryScreen(main, signal) {
  let part;
  signal.addEventListener("abort", () => part?.abort());
  watch((now) => now.model?.run ?? isRunning(now.job), () => {
    part?.abort();
    part = new AbortController();
    fill(main, project.model ? page(part.signal) : h("div.page", h("h1", "Try"), noModel("Once it is trained, you can show it new photos or the webcam here.")));
  }, signal);
}

function page(signal) {
  const [bench, files] = [new Bench(signal), new Map()];
  const [tools, table, stale, status] = [h("div.row"), h("div"), h("div"), h("span.quiet", { role: "status" })];
  const invitation = h("div.dropzone.roomy", h("h2", "Drop new photos here"), h("p", "Use photos that the model has not seen. They are only looked at, and do not join the project."));

  function offer(isLive, isShowing) {
    const stop = button(".primary", "Stop the webcam", () => {
      bench.clear();
      offer(false, false);
    });
    const start = button("", "Webcam", () => {
      offer(true, true);
      return bench.showCamera();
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
    if (!chosen.length) return;
    await show(chosen[0]);
    let done = 0;
    const waiting = chosen.values();
    async function trySome() {
      for (const source of waiting) {
        files.set(source.path, source);
        await ask("POST", "/try", { query: { name: source.path, keep: true }, body: source.file, signal });
        status.textContent = ++done < chosen.length ? `${number(done)} of ${amount(chosen.length, "photo")}…` : "";
      }
    }
    await Promise.all(Array.from({ length: AT_ONCE }, trySome)).finally(list);
  }
  async function list() {
    const answers = await get("/tried", {}, signal);
    const reopen = (path) => files.has(path) && (() => show(files.get(path)).then(() => bench.element.scrollIntoView({ block: "nearest" })));
    fill(table, answers.length > 0 && answersCard(answers, reopen, () => ask("DELETE", "/tried").then(list)));
  }

  offer(false, false);
  list();
  watch((now) => now.model?.stale, () => fill(stale, staleNotice()), signal);
  return acceptDrops(h("div.page.broad", h("div.row.apart", h("h1", "Try"), tools), stale, invitation, bench.element, table, download()), tryAll);
}

function answersCard(answers, reopen, clear) {
  const row = ({ path, label, probability, verdict, error }) => h("tr",
    h("td", reopen(path) ? button(".link", named(path), reopen(path)) : named(path)),
    error ? h("td", { colSpan: 2 }, error) : [h("td", named(label), h("span.quiet", ` ${percent(probability)}`)), h("td", verdictTag(verdict))],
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
    h("a.button", { href: link("/model.onnx"), download: "" }, "Download the model"),
  );
}
