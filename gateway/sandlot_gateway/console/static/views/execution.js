import { call, parseExactly } from "../api.js";
import { fill, h, update } from "../dom.js";
import { when } from "../format.js";
import { poll } from "../poll.js";
import { follow } from "../runs.js";
import { block, label, sentence } from "../text.js";
import { badge, button, crumb, facts, heading, note, notice, state, working } from "../widgets.js";
import { liveOutput } from "./live-output.js";
import { part, result } from "./result.js";

function source({ python, shell, command, input }) {
  const json = (value) => value && JSON.stringify(value, null, 2);
  const texts = { Python: python, Shell: shell, Command: command && JSON.stringify(command), Input: json(input) };
  return Object.entries(texts).map(([title, text]) => text != null && part(title, block(text)));
}

export function execution({ name, signal }) {
  const path = `/executions/${name}`;
  const [title, phase, trouble, errors] = [heading(name), h("span", { role: "status" }), notice(), notice()];
  const about = h("div", { class: "card padded", hidden: true });
  const code = h("section", { class: "card padded result", "aria-label": "Code", hidden: true });
  const outcome = h("section", { class: "card padded", "aria-label": "Outcome" }, state("Loading…"));
  const cancel = button("Cancel run", () => working(cancel, errors, stop, "Cancelling…"), "danger");
  const watching = new AbortController();
  let following = null;
  signal.addEventListener("abort", () => watching.abort());
  watching.signal.addEventListener("abort", stopFollowing);
  // A hidden tab may be frozen, and a reader that stalls holds up a run that prints.
  document.addEventListener("visibilitychange", () => document.hidden && stopFollowing(), { signal });
  cancel.hidden = true;

  async function stop() {
    await call("POST", `${path}/cancel`, { signal });
    await call("GET", path, { query: { wait: 10 }, signal });
    refresh();
  }

  function stopFollowing() {
    following?.abort();
    following = null;
  }

  function showOutput({ sandbox, runId }) {
    const [own, live] = [(following = new AbortController()), liveOutput()];
    fill(outcome, live.element);
    const options = { sandbox, id: runId, signal: own.signal, onOutput: live.add, onTrouble() {} };
    follow(options).then(refresh, (error) => {
      // The run may not have reached the sandbox yet, or the sandbox may have gone. The next answer tells which.
      if (following === own) following = null;
      if (![404, 410].includes(error.status)) errors.show(error);
    });
  }

  function show(run) {
    const isOver = ["Succeeded", "Failed"].includes(run.phase);
    const sandbox = run.sandbox && h("a", { href: `#/sandboxes/${run.sandbox}` }, run.sandbox);
    if (isOver && document.activeElement === cancel) title.focus();
    [cancel.hidden, about.hidden, code.hidden] = [isOver, false, false];
    trouble.show(null);
    update(phase, badge(run.phase));
    const reason = run.reason !== run.phase && label(run.reason);
    update(about, facts([["Sandbox", sandbox], ["Created", when(run.createdAt)], ["Reason", reason]]));
    const waiting = () => state(isOver ? "It has no outcome" : "No outcome yet", note(sentence(run.message)));
    update(code, source(run));
    if (run.phase !== "Running") update(outcome, run.outcome ? result(run.outcome) : waiting());
    else if (!following) showOutput(run);
    if (isOver) watching.abort();
  }

  function fail(error) {
    if (error.status !== 404) return trouble.show(error);
    watching.abort();
    trouble.show(null);
    cancel.hidden = about.hidden = code.hidden = true;
    fill(phase);
    fill(outcome, state("There is no such Execution", note("It was deleted, or it expired.")));
  }

  const load = (signal) => call("GET", path, { parse: parseExactly, signal });
  const refresh = poll({ load, show, fail, signal: watching.signal });
  const top = h("header", { class: "title" }, title, phase, h("div", { class: "actions" }, cancel));
  const parts = [crumb("Executions", "#/executions"), top, trouble.element, errors.element, about, code, outcome];
  return { element: h("div", { class: "stack" }, parts), title: name };
}
