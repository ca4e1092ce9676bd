import { h } from "../dom.js";
import { expiry, labelTexts, limits, when } from "../format.js";
import { hasNotableReason, isPausing } from "../states.js";
import { liveList } from "../table.js";
import { label, name } from "../text.js";
import { badge, button, heading, note, state } from "../widgets.js";
import { capacity } from "./capacity.js";
import { createSandbox } from "./create.js";

const link = (box) => h("a", { href: `#/sandboxes/${box.name}` }, box.name);

export function phase(box) {
  const reason = hasNotableReason(box) && h("span", { class: "muted" }, label(box.reason));
  return h("span", { class: "phase" }, badge(isPausing(box) ? box.reason : box.phase), reason);
}

export function sandboxes({ signal }) {
  const list = liveList({
    path: "/sandboxes",
    label: "Sandboxes",
    searchHint: "Search by name, state, template or label",
    signal,
    columns: [
      { title: "Name", kind: "name", sort: "name", cell: link },
      { title: "State", sort: "phase", cell: phase },
      { title: "Template", kind: "extra", sort: "template", cell: (box) => box.template },
      { title: "Image", kind: "extra wraps", cell: (box) => (box.image ? name(box.image) : "–") },
      { title: "Labels", kind: "extra wraps", cell: (box) => labelTexts(box.labels).join(", ") || "–" },
      { title: "Limits", kind: "extra", cell: (box) => limits(box.resources) },
      { title: "Created", kind: "extra", sort: "createdAt", cell: (box) => when(box.createdAt) },
      { title: "Expires", kind: "extra", sort: "expiresAt", cell: expiry },
    ],
    empty: () => state("No sandboxes yet", note("Make one here, or with ", h("code", {}, "sandlot create"), ".")),
  });
  const create = button("New sandbox", () => createSandbox(signal), "primary");
  const top = h("header", { class: "title" }, heading("Sandboxes"), h("div", { class: "actions" }, create));
  const element = h("div", { class: "stack" }, top, h("div", { class: "with-aside" }, list.element, capacity(signal)));
  return { element, title: "Sandboxes" };
}
