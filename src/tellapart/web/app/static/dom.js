// Builds elements. Strings only ever become text nodes, so a name cannot turn into markup.

const present = (children) => children.flat(Infinity).filter((child) => child && child !== true);

/** h("button.primary", { onclick, "aria-label": "Close" }, "text", child, [more]) */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...present(content));
  return element;
}

/** Replaces the children, and keeps the keyboard's focus on the control that it was on. */
export function fill(parent, ...children) {
  const identity = (control) => control.dataset.key ?? control.textContent;
  const focused = document.activeElement;
  const wanted = focused !== parent && parent.contains(focused) ? identity(focused) : null;
  parent.replaceChildren(...present(children));
  if (wanted === null) return;
  const same = focused.isConnected ? focused : [...parent.querySelectorAll("a, button")].find((c) => identity(c) === wanted);
  (same ?? parent.closest("dialog, [tabindex]"))?.focus({ preventScroll: true });
}

/** It takes no further click until what `act` returns has settled. */
export function button(selector, text, act, properties = {}) {
  let isBusy = false;
  async function onclick(event) {
    if (isBusy) return;
    isBusy = true;
    try {
      await act(event);
    } finally {
      isBusy = false;
    }
  }
  return h(`button${selector}`, { type: "button", onclick, ...properties }, text);
}

/** Keeps a right-to-left name from reordering the sentence around it. */
export const named = (name) => h("bdi", name);

export function emptyState(title, text, ...actions) {
  return h("div.empty", h("h2", title), h("p", text), actions.length > 0 && h("div.row", actions));
}

export function notice(kind, ...content) {
  return h(`div.notice.${kind}`, { role: kind === "bad" ? "alert" : null }, content);
}

export function select(options, chosen, properties = {}) {
  return h("select", properties, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)));
}

/** Buttons of which one is pressed. `options` are pairs of a value and a title. */
export function toggles(title, options, chosen, onChosen) {
  const toggle = ([value, text]) => button("", text, () => onChosen(value), { "aria-pressed": String(value === chosen) });
  return h("div.toggles", { role: "group", "aria-label": title }, options.map(toggle));
}

export function bars(rows) {
  return h("div.bars", rows.map(([name, share, text]) => {
    const bar = h("i");
    bar.style.width = `${100 * share}%`;
    return [h("span.name", { title: name }, named(name)), h("span.track", bar), h("span.figure", text)];
  }));
}
