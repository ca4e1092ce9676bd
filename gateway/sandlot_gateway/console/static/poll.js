import { Problem } from "./api.js";
import { exactTime } from "./format.js";
import { explain } from "./widgets.js";

const LONGEST_BACKOFF_SECONDS = 30;
const STALE_SECONDS = 5;
// The connection may be dead while the gateway is not.
const GIVE_UP_SECONDS = 30;

/**
 * Give `show` the result of `load`, now and every few seconds, until `signal` aborts. Nothing is asked while the tab is
 * hidden, or before a 429's Retry-After. `fail` is also called when an answer is late, and its error says how old the
 * last one is. Returns a function that asks again at once, dropping any answer on its way.
 */
export function poll({ load, show, fail, signal, seconds = 2 }) {
  let timer;
  let asking;
  let failures = 0;
  let notBefore = 0;
  let shownAt = null;

  async function ask() {
    stop();
    if (signal.aborted || document.hidden) return;
    if (performance.now() < notBefore) return later(0);
    const own = (asking = new AbortController());
    timer = setTimeout(overdue, STALE_SECONDS * 1000);
    const outcome = await load(own.signal).then((value) => ({ value }), (error) => ({ error }));
    if (own.signal.aborted) return;
    failures = outcome.error ? failures + 1 : 0;
    notBefore = performance.now() + (outcome.error?.retrySeconds ?? 0) * 1000;
    later(Math.min(seconds * 2 ** Math.max(failures - 1, 0), LONGEST_BACKOFF_SECONDS));
    if (outcome.error) return report(outcome.error);
    shownAt = new Date();
    show(outcome.value);
  }

  function overdue() {
    later(GIVE_UP_SECONDS - STALE_SECONDS);
    report(new Problem("The gateway does not answer."));
  }

  function report(error) {
    const age = shownAt ? ` What is shown is stale: it is from ${exactTime(shownAt)}.` : "";
    fail(new Problem(explain(error) + age, { status: error.status }));
  }

  function later(wait) {
    clearTimeout(timer);
    timer = setTimeout(ask, Math.max(wait * 1000, notBefore - performance.now()));
  }

  function stop() {
    clearTimeout(timer);
    asking?.abort();
  }

  document.addEventListener("visibilitychange", ask, { signal });
  signal.addEventListener("abort", stop);
  ask();
  return ask;
}
