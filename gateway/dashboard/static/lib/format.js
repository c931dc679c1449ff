// Numbers and times, for reading at a glance.

export const NONE = "–";

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const money = (value) => (value < 1 ? threeDigits.format(value) : cents.format(value));
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const words = (name) => name.replaceAll("_", " ");
export const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);

export function count(value) {
  if (value == null) return NONE;
  const format = value < 10_000 ? whole : compact;
  return format.format(Math.round(value));
}

/** The time of day, and the date too if that is not today. */
export function moment(seconds) {
  const date = new Date(seconds * 1000);
  if (date.toDateString() === new Date().toDateString()) return clock(seconds);
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(seconds)}`;
}

const rounded = (value, decimals) => Number(value.toFixed(decimals));

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.01) return `${rounded(seconds * 1000, 1)} ms`;
  if (seconds < 0.9995) return `${rounded(seconds * 1000, 0)} ms`;
  if (seconds < 10) return `${rounded(seconds, 2)} s`;
  if (seconds < 120) return `${rounded(seconds, 0)} s`;
  return `${rounded(seconds / 60, 1)} min`;
}

/** Never rounds a few down to none, or most up to all. */
export function percent(part, all) {
  if (!all) return NONE;
  const share = (100 * part) / all;
  if (part > 0 && share < 1) return "<1%";
  if (part < all && share > 99) return ">99%";
  return `${Math.round(share)}%`;
}

/** For JSON that is to be written again. Its numbers stay as they were written, even those too long for JavaScript. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => {
    return typeof value === "number" && context ? JSON.rawJSON(context.source) : value;
  });
}

/** Indented, if it is JSON. */
export function pretty(text) {
  try {
    const indented = JSON.stringify(parseExactly(text), null, 2);
    return indented.length < 20 * text.length ? indented : text; // Deep nesting is nearly all indent.
  } catch {
    return text;
  }
}
