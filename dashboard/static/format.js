const digits = (options) => new Intl.NumberFormat("en-US", options).format;
const whole = digits({ maximumFractionDigits: 0 });
const threeDigits = digits({ maximumSignificantDigits: 3 });
const orDash = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");

export const count = orDash(whole);
export const compact = orDash(digits({ notation: "compact", maximumSignificantDigits: 3 }));
export const measure = orDash((value) => (Number.isInteger(value) ? whole(value) : digits({ maximumSignificantDigits: 4 })(value)));
export const percent = orDash((share) => `${(100 * share).toFixed(1)}%`);
export const signed = (value, format = count) => (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
export const rough = orDash((value) => (value < 100 ? threeDigits(value) : whole(value)));
export const dollars = orDash((value) => `$${value > 0 && value < 0.01 ? digits({ maximumSignificantDigits: 1 })(value) : value < 100 ? value.toFixed(2) : whole(value)}`);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const bytes = orDash((value) => {
  const power = Math.min(5, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  return `${threeDigits(value / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB", "PB"][power]}`;
});

export const duration = orDash((seconds) => {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${(seconds / 3600).toFixed(1)} h` : `${(seconds / 86400).toFixed(1)} days`;
});
