// Numbers and times, for reading at a glance.

const NONE = "–";
const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = (value) => (value == null ? NONE : (value < 10_000 ? whole : compact).format(Math.round(value)));
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const money = (value) => (value < 1 ? rounded : cents).format(value);
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const words = (name) => name.replaceAll("_", " ");
export const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${+(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  return seconds < 120 ? `${+seconds.toFixed(seconds < 10 ? 2 : 0)} s` : `${+(seconds / 60).toFixed(1)} min`;
}

/** Never rounds a few down to none, or most up to all. */
export function percent(part = 0, all = 0) {
  if (!all) return NONE;
  const share = (100 * part) / all;
  return part && share < 1 ? "<1%" : part < all && share > 99 ? ">99%" : `${Math.round(share)}%`;
}

/** Indented if it is JSON, with its numbers as they were written. */
export function pretty(text) {
  const exact = (_, value, context) => (typeof value === "number" && context ? JSON.rawJSON(context.source) : value);
  try {
    const indented = JSON.stringify(JSON.parse(text, exact), null, 2);
    return indented.length < 20 * text.length ? indented : text; // Deep nesting is nearly all indent.
  } catch {
    return text;
  }
}
