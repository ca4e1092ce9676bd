import { h } from "./dom.js";

const SPANS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const BYTES = ["B", "KiB", "MiB", "GiB", "TiB"];
const SUFFIXES = { m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40 };
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

export function exactSpan(seconds) {
  const counts = SPANS.map(([unit, size], at) => [Math.floor((seconds % (SPANS[at - 1]?.[1] ?? Infinity)) / size), unit]);
  return counts.filter(([count]) => count).flat().join(" ");
}

function span(seconds) {
  const [unit, size] = SPANS.find(([, size]) => seconds >= size) ?? SPANS.at(-1);
  return `${Math.round(seconds / size)} ${unit}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 60 ? `${seconds.toFixed(1)} s` : span(seconds);
}

export const exactTime = (date) => TIME.format(date);

/** How long ago or how soon, from an ISO date or milliseconds, and the exact time. CSS shows either or both. */
export function when(moment, near = "just now") {
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return "–";
  const [seconds, exact] = [(date - Date.now()) / 1000, exactTime(date)];
  const text = Math.abs(seconds) < 60 ? near : seconds < 0 ? `${span(-seconds)} ago` : `in ${span(seconds)}`;
  const forms = [h("span", { class: "rounded" }, text), h("span", { class: "exact" }, exact)];
  return h("time", { datetime: date.toISOString(), title: exact }, forms);
}

export function expiry({ createdAt, ttlSeconds }) {
  return ttlSeconds ? when(Date.parse(createdAt) + ttlSeconds * 1000, "within a minute") : "Never";
}

export const labelTexts = (labels) => Object.entries(labels ?? {}).map((pair) => pair.join("="));

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), BYTES.length - 1);
  return `${Number((count / 1024 ** power).toFixed(1))} ${BYTES[power]}`;
}

/** The number in a Kubernetes quantity. */
export function amount(quantity) {
  return parseFloat(quantity) * (SUFFIXES[quantity.match(/[A-Za-z]*$/)[0]] ?? 1);
}

export function limits({ cpu, memory }) {
  return cpu && memory ? `${amount(cpu)} CPU · ${bytes(amount(memory))}` : "–";
}
