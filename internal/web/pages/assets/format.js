// Numbers, times and accounts in words.

export const number = (n) => Math.round(n).toLocaleString("en");
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sentence = (...parts) => parts.filter(Boolean).join(" · ");
export const nameOf = (account) => account.displayName || account.handle || account.did;

export function bytes(n) {
  const [size, unit] = [[1e9, "GB"], [1e6, "MB"]].find(([size]) => n >= size) ?? [1e3, "kB"];
  return `${+(n / size).toFixed(1)} ${unit}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${+(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

export const ago = (time) => duration(Math.max(1, Math.round((Date.now() - new Date(time)) / 1000)));
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
