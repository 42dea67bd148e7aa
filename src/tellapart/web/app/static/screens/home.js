// Recent projects, a new one, or the demo.

import { askName } from "../dialogs.js";
import { button, fill, h, named } from "../dom.js";
import { get, post } from "../server.js";

const enter = ({ key }) => (location.hash = `#/${key}/photos`);

export async function homeScreen(main, signal) {
  const { projects, place } = await get("/api/home", {}, signal);
  const create = () => askName({
    title: "New project",
    label: "What is it about?",
    hint: `For example “Leaves” or “Weld seams”. It becomes a folder in ${place}.`,
    action: "Make project",
    submit: (name) => post("/api/projects", { name }).then(enter),
  });
  async function demo({ currentTarget: pressed }) {
    Object.assign(pressed, { disabled: true, textContent: "Drawing pictures…" });
    await post("/api/demo").then(enter).finally(() => Object.assign(pressed, { disabled: false, textContent: "Try the demo" }));
  }
  const entry = ({ key, name, path }) => h("li", h("a.card", { href: `#/${key}/photos` }, h("b", named(name)), h("small", path)));
  fill(main, h("div.page.home",
    h("h1", "Teach the computer to tell your photos apart"),
    h("p.lead", "Show it some examples of each kind. It learns in seconds, says how far you can trust it, and your photos never leave this computer."),
    h("div.row", button(".primary.large", "New project", create), button(".large", "Try the demo", demo)),
    h("h2", "Recent projects"),
    projects.length ? h("ul.projects", projects.map(entry)) : h("p.quiet", "None yet. The demo is a good start: it comes with pictures of soil."),
  ));
}
