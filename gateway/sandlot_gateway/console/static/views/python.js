import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { follow } from "../runs.js";
import { button, note, notice, state, working } from "../widgets.js";
import { liveOutput } from "./live-output.js";
import { result } from "./result.js";

const SETTINGS = { session: "console", timeoutSeconds: 600, maxOutputBytes: 256 * 1024 };
const EXAMPLE = "import matplotlib.pyplot as plt\n\nplt.plot([1, 4, 9, 16]);";
// The browser's storage holds a few megabytes.
const MAX_DRAFT_CHARACTERS = 256 * 1024;

// crypto.randomUUID is absent from pages that are served over plain HTTP.
const newId = () => `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

export function python({ name, signal }) {
  // The code stays in this tab. The id of a cell that runs is for any tab, so that closing one does not lose the cell.
  const [draftKey, cellKey] = [`sandlot.draft.${name}`, `sandlot.cell.${name}`];
  const errors = notice();
  const plain = { spellcheck: "false", autocapitalize: "off", wrap: "off" };
  const editing = { "aria-label": "Python code", placeholder: EXAMPLE, onkeydown, oninput };
  const code = h("textarea", { class: "code", ...editing, ...plain });
  const output = h("section", { class: "content", "aria-label": "Output", "aria-live": "polite" });
  const run = button("Run", submit, "primary");
  const stop = button("Stop", () => working(stop, errors, () => call("POST", `/sandboxes/${name}/runs/${id}/cancel`)));
  let id = localStorage.getItem(cellKey);

  function oninput() {
    sessionStorage.setItem(draftKey, code.value.length > MAX_DRAFT_CHARACTERS ? "" : code.value);
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.shiftKey || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    submit();
  }

  function submit() {
    if (code.value.trim()) working(run, errors, runCell, "Running…");
    else code.focus();
  }

  function runCell() {
    localStorage.setItem(cellKey, (id = newId()));
    return showCell({ python: code.value, ...SETTINGS });
  }

  async function showCell(python) {
    const live = liveOutput();
    stop.hidden = false;
    fill(output, live.element);
    try {
      const outcome = await follow({ sandbox: name, id, python, signal, onOutput: live.add, onTrouble: errors.show });
      fill(output, result(outcome));
    } catch (error) {
      showNothing();
      // The id was left by an earlier sandbox of this name, or by a request that never arrived.
      if (python || error.code !== "run_not_found") throw error;
    } finally {
      if (!signal.aborted && localStorage.getItem(cellKey) === id) localStorage.removeItem(cellKey);
      if (document.activeElement === stop) code.focus();
      stop.hidden = true;
    }
  }

  function showNothing() {
    fill(output, state("Output and plots appear here", note("Variables stay from one run to the next.")));
  }

  code.value = sessionStorage.getItem(draftKey) ?? "";
  stop.hidden = true;
  if (id) working(run, errors, showCell, "Running…");
  else showNothing();
  const hint = h("span", { class: "muted grow" }, h("kbd", {}, "Shift"), " ", h("kbd", {}, "Enter"), " runs the cell");
  const editor = h("div", { class: "editor" }, code, h("div", { class: "toolbar" }, hint, stop, run));
  const element = h("div", { class: "card panel" }, errors.element, h("div", { class: "halves" }, editor, output));
  return { element, shown: () => code.focus() };
}
