// Change a sandbox's lifetime, network and labels. Only what the user edited is sent, so others' changes are kept.
import { call } from "../api.js";
import { ask } from "../dialog.js";
import { h } from "../dom.js";
import { exactSpan } from "../format.js";
import { note } from "../widgets.js";
import { durationField, labelsField, networkFields } from "./create.js";

/** Gives the field's value if it is no longer the one that it has now. */
function ifEdited(field) {
  const first = JSON.stringify(field.value());
  return () => (JSON.stringify(field.value()) === first ? undefined : field.value());
}

export function changeSandbox(box, signal, done) {
  const span = (seconds) => (seconds ? exactSpan(seconds) : null);
  const fields = {
    ttlSeconds: durationField(box.onExpiry === "pause" ? "Pause after" : "Delete after", span(box.ttlSeconds)),
    idleSeconds: durationField("Pause when idle for", span(box.idleSeconds)),
    network: networkFields(box.network),
    labels: labelsField(box.labels),
  };
  const edits = Object.entries(fields).map(([key, field]) => [key, ifEdited(field)]);

  async function act(signal) {
    const json = Object.fromEntries(edits.map(([key, edited]) => [key, edited()]));
    if (json.labels) {
      const removed = Object.fromEntries(Object.keys(box.labels).map((key) => [key, null]));
      const pairs = Object.entries({ ...removed, ...json.labels });
      json.labels = Object.fromEntries(pairs.filter(([key, value]) => value !== box.labels[key]));
    }
    done(await call("PATCH", `/sandboxes/${box.name}`, { json, signal }));
  }

  const age = Math.max((Date.now() - Date.parse(box.createdAt)) / 1000, 1);
  const body = [
    h("div", { class: "fields" }, fields.ttlSeconds.element, fields.idleSeconds.element),
    note(`Its lifetime counts from its creation, ${exactSpan(age)} ago.`),
    fields.network.element,
    fields.labels.element,
  ];
  // A change that has been sent cannot be taken back.
  ask({ title: `Change ${box.name}`, body, verb: "Save", doing: "Saving…", decline: "Close", act, signal });
}
