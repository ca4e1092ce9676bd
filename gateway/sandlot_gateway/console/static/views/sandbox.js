// One sandbox. Any call into a paused sandbox wakes it, so only its resource is polled, and the panels that reach
// inside exist only while it runs. A panel is `({name, signal, leave}) => {element, shown?, hidden?}`.
import { call } from "../api.js";
import { fill, h, update } from "../dom.js";
import { poll } from "../poll.js";
import { asPausing, isPaused, isPending, isUp, takesCalls, wasIdle } from "../states.js";
import { sentence } from "../text.js";
import { announce, button, crumb, explain, heading, note, notice, state, working } from "../widgets.js";
import { changeSandbox } from "./change.js";
import { files } from "./files.js";
import { confirmDelete, confirmFork, confirmPause, confirmSnapshot } from "./lifecycle.js";
import { overview } from "./overview.js";
import { python } from "./python.js";
import { refusals } from "./refusals.js";
import { phase } from "./sandboxes.js";
import { screen } from "./screen.js";
import { tabs } from "./tabs.js";
import { terminal } from "./terminal.js";
import { usage } from "./usage.js";

const TITLES = {
  overview: "Overview",
  terminal: "Terminal",
  browser: "Browser",
  files: "Files",
  python: "Python",
  usage: "Usage",
  refused: "Refused hosts",
};
const PANELS = { terminal, browser: screen, files, python, usage, refused: refusals };

export function sandbox({ name, tab, signal }) {
  const path = `/sandboxes/${name}`;
  const [title, status, trouble, errors] = [heading(name), h("span", { role: "status" }), notice(), notice()];
  const standIn = h("div", { class: "card" }, state("Loading…"));
  const stage = h("div", { id: "panel", class: "stage", role: "tabpanel" }, standIn);
  const bar = tabs(TITLES, stage, (chosen) => {
    history.replaceState(null, "", `#${path}/${chosen}`);
    go(chosen);
  });
  const actions = {
    resume: button("Resume", () => working(actions.resume, errors, resume, "Resuming…"), "primary"),
    pause: guarded("Pause", confirmPause, pause, "Pausing…"),
    change: button("Change", () => changeSandbox(box, signal, changed)),
    fork: button("Fork", () => confirmFork(box, signal)),
    snapshot: button("Snapshot", () => confirmSnapshot(box, signal)),
    delete: guarded("Delete", confirmDelete, remove, "Deleting…", "danger"),
  };
  const panels = new Map();
  let box = null;
  let isPausing = false;
  let visible = null;

  function closePanels() {
    for (const panel of panels.values()) {
      panel.life.abort();
      panel.element.remove();
    }
    panels.clear();
    visible = null;
  }

  function panelFor(id) {
    if (!panels.has(id)) {
      const life = new AbortController();
      panels.set(id, { life, ...PANELS[id]({ name, signal: life.signal, leave: bar.focus }) });
      stage.append(panels.get(id).element);
    }
    return panels.get(id);
  }

  function render() {
    if (!box || signal.aborted) return;
    const now = isPausing ? asPausing(box) : box;
    const runs = takesCalls(now);
    const id = Object.hasOwn(PANELS, tab) && (tab !== "browser" || box.browser) ? tab : "overview";
    const hadFocus = element.contains(document.activeElement);
    update(status, phase(now));
    bar.show(id, box.browser ? [] : ["browser"]);
    const hasFiles = runs || isPaused(box);
    offer({ resume: isPaused(box), pause: runs, change: hasFiles, fork: hasFiles, snapshot: hasFiles, delete: true });
    if (!runs) closePanels();
    const wanted = runs && id !== "overview" ? panelFor(id) : null;
    for (const panel of panels.values()) panel.element.hidden = panel !== wanted;
    standIn.hidden = Boolean(wanted);
    if (!wanted) update(standIn, id === "overview" ? overview(box) : absence(now));
    if (wanted !== visible) {
      visible?.hidden?.();
      (visible = wanted)?.shown?.();
    }
    if (hadFocus && (document.activeElement.hidden || document.activeElement === document.body)) title.focus();
  }

  function offer(which) {
    for (const [id, control] of Object.entries(actions)) control.hidden = !which[id];
  }

  function go(chosen) {
    tab = chosen;
    render();
  }

  // Neither a pause nor a deletion can be cancelled, so each goes on if the user leaves this view.
  function change(method, route) {
    return call(method, route).catch((error) => {
      if (signal.aborted) announce(`${name}: ${explain(error)}`);
      throw error;
    });
  }

  async function pause() {
    isPausing = true;
    render();
    try {
      box = await change("POST", `${path}/pause`);
    } finally {
      isPausing = false;
      render();
      refresh();
    }
  }

  async function remove() {
    await change("DELETE", path);
    if (!signal.aborted) location.hash = "#/sandboxes";
  }

  /** A button that asks first. */
  function guarded(text, confirm, act, doing, kind) {
    const isFree = () => control.getAttribute("aria-disabled") !== "true";
    const onclick = async () => isFree() && (await confirm(box, signal)) && working(control, errors, act, doing);
    const control = button(text, onclick, kind);
    return control;
  }

  async function resume() {
    changed(await call("POST", `${path}/resume`, { signal }));
  }

  function changed(found) {
    show(found);
    refresh();
  }

  function show(found) {
    box = found;
    trouble.show(null);
    render();
  }

  function fail(error) {
    if (error.status !== 404) return trouble.show(error);
    box = null;
    trouble.show(null);
    closePanels();
    offer({});
    fill(status);
    [bar.element.hidden, standIn.hidden] = [true, false];
    update(standIn, state("There is no such sandbox", note("It was deleted, or it expired.")));
  }

  const top = h("header", { class: "title" }, title, status, h("div", { class: "actions" }, Object.values(actions)));
  const parts = [crumb("Sandboxes", "#/sandboxes"), top, trouble.element, errors.element, bar.element, stage];
  const element = h("div", { class: "stack tall" }, parts);
  const refresh = poll({ load: (signal) => call("GET", path, { signal }), show, fail, signal });
  actions.pause.title = "Saves its files and frees its pod. Processes do not survive.";
  offer({});
  signal.addEventListener("abort", closePanels);
  return { element, title: name, go };
}

function absence(box) {
  if (isUp(box)) return state("Pausing…", note("Its files are being saved."));
  if (isPaused(box)) {
    const title = wasIdle(box) ? "This sandbox was idle, and is paused" : "This sandbox is paused";
    return state(title, note("Its files are saved. Resume it to use it."));
  }
  return state(isPending(box) ? "This sandbox is starting" : "This sandbox has failed", note(sentence(box.message)));
}
