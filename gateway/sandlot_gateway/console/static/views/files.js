import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, when } from "../format.js";
import { pager, table } from "../table.js";
import { name as shownName } from "../text.js";
import { button, note, notice, state } from "../widgets.js";
import { preview } from "./preview.js";
import { uploads } from "./uploads.js";

const HOME = "/workspace";
const MAX_ENTRIES = 5000;
const PAGE = 100;
const MAX_CRUMBS = 32;

export function files({ name, signal }) {
  const route = `/sandboxes/${name}/files`;
  const [errors, viewer, pages] = [notice(), preview(name, signal, backToList), pager((by) => showPage(page + by))];
  const [trail, remark] = [h("nav", { class: "trail grow", "aria-label": "Folder" }), h("div")];
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: picked });
  const upload = button("Upload", () => picker.click());
  // A folder that the user has just chosen must not be overtaken by the one that they left.
  const queue = uploads(name, signal, () => Promise.allSettled([asking]).then(() => go(folder)));
  const list = table({
    label: "Files",
    key: (entry) => entry.path,
    columns: [
      { title: "Name", kind: "name", cell: opener },
      { title: "Size", kind: "number", cell: (entry) => (entry.kind === "file" ? bytes(entry.size) : "–") },
      { title: "Modified", kind: "extra", cell: (entry) => when(entry.modified * 1000) },
    ],
    empty: () => state("This folder is empty."),
  });
  let [folder, entries, page, latest] = [HOME, [], 0, 0];
  let previewed;
  let asking;

  function opener(entry) {
    const text = [shownName(entry.name), entry.kind === "folder" && "/"];
    if (entry.kind === "other") return h("span", { class: "entry muted" }, text);
    const target = entry.target != null && h("span", { class: "muted" }, " → ", shownName(entry.target));
    // A row outlives a refresh, so the entry is looked up when it is wanted.
    const control = button([text, target], () => open(entries.find(({ path }) => path === entry.path)), "entry");
    control.classList.toggle("folder", entry.kind === "folder");
    control.ariaCurrent = entry.path === previewed ? "true" : null;
    return control;
  }

  function view(entry) {
    previewed = entry?.path;
    showPage(page);
    if (entry) viewer.show(entry);
    else viewer.clear();
  }

  function backToList() {
    (list.element.querySelector("[aria-current]") ?? trail.lastChild).focus();
  }

  function open(entry) {
    function choose() {
      view(entry);
      viewer.focus();
    }

    if (entry.kind === "file") return choose();
    // Only following a link tells whether it leads to a folder.
    enter(entry.path).catch((error) => (error.code === "wrong_file_kind" ? choose() : errors.show(error)));
  }

  async function enter(path) {
    const own = ++latest;
    errors.show(null);
    asking = call("GET", `${route}/list`, { query: { path, limit: MAX_ENTRIES }, signal });
    const found = await asking;
    if (own !== latest) return;
    const [isNew, before] = [path !== folder, document.activeElement];
    folder = path;
    entries = found.entries.sort((one, other) => (other.kind === "folder") - (one.kind === "folder"));
    page = isNew ? 0 : Math.min(page, Math.max(Math.ceil(entries.length / PAGE) - 1, 0));
    // The file in the preview may have changed or gone, whatever its size and time say.
    view(entries.find(({ path }) => path === previewed));
    showTrail();
    fill(remark, found.truncated && note(`Only the first ${entries.length.toLocaleString("en")} entries are listed.`));
    if (!before.isConnected && document.activeElement === document.body) trail.lastChild.focus();
  }

  function go(path) {
    return enter(path).catch((error) => {
      errors.show(error);
      list.showFailure();
    });
  }

  function showPage(index) {
    page = index;
    list.show(entries.slice(page * PAGE, (page + 1) * PAGE));
    pages.show(page, entries.length > (page + 1) * PAGE);
  }

  function showTrail() {
    const parts = folder.split("/").filter(Boolean);
    const step = (part, end) => button(shownName(part), () => go(`/${parts.slice(0, end).join("/")}`), "quiet");
    const first = Math.max(parts.length - MAX_CRUMBS, 0);
    fill(trail, step("/", 0), parts.slice(first).map((part, at) => step(part, first + at + 1)));
    trail.firstChild.ariaLabel = "The root folder";
  }

  function picked() {
    queue.add([...picker.files], folder);
    picker.value = "";
  }

  showTrail();
  const bar = h("div", { class: "toolbar" }, trail, button("Refresh", () => go(folder)), upload, picker);
  const listing = h("div", { class: "listing" }, list.element, remark, pages.element);
  const halves = h("div", { class: "halves" }, listing, viewer.element);
  const parts = [bar, queue.element, errors.element, halves];
  return { element: h("div", { class: "card panel" }, parts), shown: () => go(folder) };
}
