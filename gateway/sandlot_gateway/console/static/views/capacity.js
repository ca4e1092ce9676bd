// The pools and the quota, beside the list of sandboxes.
import { call } from "../api.js";
import { h, update } from "../dom.js";
import { amount, bytes, limits } from "../format.js";
import { poll } from "../poll.js";
import { sentence } from "../text.js";
import { badge, note, notice } from "../widgets.js";

// On a cluster, reading the quota is a call to the API server.
const QUOTA_SECONDS = 10;
const POOL_STATES = { PoolFull: "Ready", Filling: "Filling", New: "New" };

export function capacity(signal) {
  return h(
    "aside",
    { class: "stack" },
    card("Pools", "/templates", pools, { signal }),
    card("Quota", "/tenant", quota, { signal, seconds: QUOTA_SECONDS }),
  );
}

function card(title, path, render, options) {
  const [body, errors] = [h("div", { class: "gauges" }, note("Loading…")), notice()];
  let wasLoaded = false;
  poll({
    ...options,
    load: (signal) => call("GET", path, { signal }),
    show(found) {
      wasLoaded = true;
      errors.show(null);
      update(body, render(found));
    },
    fail(error) {
      errors.show(error);
      if (!wasLoaded) update(body);
    },
  });
  return h("section", { class: "card padded", "aria-label": title }, h("h2", {}, title), errors.element, body);
}

export function gauge(title, figure, bar, ...more) {
  const line = h("div", { class: "line" }, h("strong", {}, title), figure);
  return h("div", { class: "gauge" }, line, bar && h("progress", { ...bar, "aria-label": title }), more);
}

function pools({ items }) {
  return items.length ? items.map(pool) : note("This tenant has no templates.");
}

function pool({ name, resources, warm, maxWarm, ready, reason, message }) {
  const isKept = warm > 0 || ready > 0;
  const count = isKept ? `${ready} of ${Math.max(warm, ready)} warm` : "None kept warm";
  return gauge(
    name,
    (isKept || reason !== "PoolFull") && badge(reason, POOL_STATES[reason]),
    isKept && { value: ready, max: Math.max(warm, ready) },
    note(count, maxWarm > warm && `, up to ${maxWarm} on demand`),
    note(limits(resources), " each"),
    !Object.hasOwn(POOL_STATES, reason) && note(sentence(message)),
  );
}

function quota({ quota, limits }) {
  const most = (name) => Number(limits[name]).toLocaleString("en");
  const bounds = note(`At most ${most("sandboxes")} sandboxes and ${most("executions")} Executions.`);
  if (!quota) return [note("There is no quota on CPU or memory."), bounds];
  const gauges = Object.entries(quota.hard).map(([name, hard]) => {
    const [value, max] = [amount(quota.used[name] ?? "0"), amount(hard)];
    const spell = /memory|storage/.test(name) ? bytes : (count) => Number(count.toFixed(2));
    const figure = h("span", { class: "muted" }, `${spell(value)} of ${spell(max)}`);
    return gauge(name, figure, { value, max, class: value >= max ? "full" : null });
  });
  return [gauges, quota.enforced === false && note("The cluster does not enforce this quota."), bounds];
}
