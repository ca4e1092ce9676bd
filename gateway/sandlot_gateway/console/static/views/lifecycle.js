// The questions before a pause, a fork and a deletion.
import { call } from "../api.js";
import { ask, confirmed } from "../dialog.js";
import { h } from "../dom.js";
import { nameField } from "./create.js";

export function confirmPause(name, signal) {
  const body = h("p", {}, "Its files in /workspace are saved. Processes do not survive, nor do Python's variables.");
  return confirmed({ title: `Pause ${name}?`, body, verb: "Pause", signal });
}

export function confirmFork(name, signal) {
  const copy = nameField();
  const body = [h("p", {}, "The fork starts with a copy of /workspace, and none of the processes."), copy.element];

  async function act(signal) {
    const box = await call("POST", `/sandboxes/${name}/fork`, { json: { name: copy.value() }, signal });
    location.hash = `#/sandboxes/${box.name}`;
  }

  ask({ title: `Fork ${name}`, body, verb: "Fork", doing: "Forking…", act, signal });
}

export function confirmDelete(name, signal) {
  const body = h("p", {}, "Its processes end and its files are destroyed. This cannot be undone.");
  return confirmed({ title: `Delete ${name}?`, body, verb: "Delete", isDangerous: true, signal });
}
