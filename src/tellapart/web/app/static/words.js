// Numbers and names, made fit to stand in a sentence.

export const PILE = "_unlabelled";

export const number = (count) => count.toLocaleString("en");

export function amount(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** Never turns "nearly all" into "all", or "a few" into "none". */
export function percent(share) {
  if (share > 0.99 && share < 1) return `${(100 * Math.min(share, 0.999)).toFixed(1)}%`;
  if (share > 0 && share < 0.005) return "<1%";
  return `${Math.round(100 * share)}%`;
}

/** To three digits, or to the last whole one. */
export function measured(value, unit) {
  const digits = value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
  return unit ? `${digits} ${unit}` : digits;
}

export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

export const bytes = (count) => (count < 1e6 ? `${Math.ceil(count / 1e3)} kB` : `${(count / 1e6).toFixed(1)} MB`);

export const timeGiven = (seconds) => (!seconds ? "Quick" : seconds < 60 ? amount(seconds, "second") : amount(Math.round(seconds / 60), "minute"));

export const shelfTitle = (name) => (name === PILE ? "Unlabelled" : name);

export const quoted = (name) => `“${name}”`;

export function listed(names) {
  const items = names.slice(0, 5).map(quoted).concat(names.length > 5 ? [`${names.length - 5} more`] : []);
  return new Intl.ListFormat("en-GB").format(items);
}
