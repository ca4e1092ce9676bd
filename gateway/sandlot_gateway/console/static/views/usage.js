// What a sandbox is using. Asking for it does not delay an idle pause, so it is polled while it is in view.
import { call } from "../api.js";
import { h, update } from "../dom.js";
import { bytes, duration } from "../format.js";
import { poll } from "../poll.js";
import { note, notice } from "../widgets.js";
import { gauge } from "./capacity.js";

function share(title, value, max, spell, ...more) {
  const figure = h("span", { class: "muted" }, value == null ? "Measuring…" : `${spell(value)} of ${spell(max)}`);
  return gauge(title, figure, { value: value ?? 0, max, class: value >= max ? "full" : null }, more);
}

export function usage({ name, signal }) {
  const [body, errors] = [h("div", { class: "gauges" }, note("Loading…")), notice()];
  let watching = null;
  let last = null;

  function show(used) {
    const now = { cpu: used.cpuSeconds, at: performance.now() / 1000 };
    const cores = last && Math.max(now.cpu - last.cpu, 0) / (now.at - last.at);
    const total = note(`${duration(now.cpu)} of CPU time since it started or resumed.`);
    last = now;
    errors.show(null);
    update(
      body,
      share("CPU", cores, used.cpuLimit, (count) => Number(count.toFixed(2)), total),
      share("Memory", used.memoryBytes, used.memoryLimitBytes, bytes),
      share("Disk", used.diskBytes, used.diskLimitBytes, bytes),
      share("Processes and threads", used.processes, used.processLimit, String),
    );
  }

  function shown() {
    [watching, last] = [new AbortController(), null];
    const load = (signal) => call("GET", `/sandboxes/${name}/usage`, { signal });
    poll({ load, show, fail: errors.show, signal: watching.signal });
  }

  const hidden = () => watching?.abort();
  signal.addEventListener("abort", hidden);
  return { element: h("div", { class: "card padded" }, errors.element, body), shown, hidden };
}
