import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, when } from "../format.js";
import { takesCalls } from "../states.js";
import { pager, table } from "../table.js";
import { name as shownName } from "../text.js";
import { button, note, notice, state } from "../widgets.js";
import { watchFolder } from "./folder-changes.js";
import { preview } from "./preview.js";
import { uploads } from "./uploads.js";

const HOME = "/workspace";
const MAX_ENTRIES = 5000;
const PAGE = 100;
const MAX_CRUMBS = 32;

const foldersFirst = (one, other) =>
  (other.kind === "folder") - (one.kind === "folder") || (one.name > other.name) - (one.name < other.name);

export function files({ name, signal }) {
  const route = `/sandboxes/${name}/files`;
  const [errors, viewer, pages] = [notice(), preview(name, signal, backToList), pager((by) => showPage(page + by))];
  const [trail, remark, stale] = [h("nav", { class: "trail grow", "aria-label": "Folder" }), h("div"), h("div")];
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
  let watching;
  let isShown = false;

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
    const watch = new AbortController();
    asking = watchAndList(path, watch);
    const [follow, found] = await asking;
    if (own !== latest) return watch.abort();
    watching?.abort();
    watching = watch;
    if (!isShown || document.hidden) watch.abort();
    const [isNew, before] = [path !== folder, document.activeElement];
    folder = path;
    page = isNew ? 0 : page;
    keep(found.entries);
    // The file in the preview may have changed or gone, whatever its size and time say.
    view(entries.find(({ path }) => path === previewed));
    showTrail();
    fill(remark, found.truncated && cutShort());
    keepFocus(before);
    fill(stale);
    follow(apply).catch((error) => {
      if (!watch.signal.aborted) fill(stale, note(`Refresh to see further changes. ${error.message}`));
    });
  }

  /** In this order, no change is missed. A folder that cannot be watched is still listed. */
  async function watchAndList(path, watch) {
    const either = AbortSignal.any([signal, watch.signal]);
    const follow = await watchFolder(name, path, either).catch((error) => () => Promise.reject(error));
    try {
      return [follow, await call("GET", `${route}/list`, { query: { path, limit: MAX_ENTRIES }, signal })];
    } catch (error) {
      watch.abort();
      throw error;
    }
  }

  /** It makes no call, since one would wake a sandbox that is being paused. */
  function apply(changes) {
    const [known, before] = [new Map(entries.map((entry) => [entry.path, entry])), document.activeElement];
    for (const { path, entry } of changes) {
      if (entry) known.set(entry.path, entry);
      else known.delete(path);
    }
    keep([...known.values()]);
    if (known.size > MAX_ENTRIES) fill(remark, cutShort());
    if (previewed && !known.has(previewed)) view();
    else showPage(page);
    keepFocus(before);
  }

  function keep(found) {
    entries = found.sort(foldersFirst).slice(0, MAX_ENTRIES);
    page = Math.min(page, Math.max(Math.ceil(entries.length / PAGE) - 1, 0));
  }

  function cutShort() {
    return note(`Only the first ${entries.length.toLocaleString("en")} entries are listed.`);
  }

  function keepFocus(before) {
    if (!before.isConnected && document.activeElement === document.body) trail.lastChild.focus();
  }

  /** A watch keeps its sandbox from idling, and takes one of the browser's few connections. */
  async function followVisibility() {
    if (document.hidden) return watching?.abort();
    const box = isShown && (await call("GET", `/sandboxes/${name}`, { signal }).catch(() => null));
    if (box && takesCalls(box)) go(folder);
  }

  function shown() {
    isShown = true;
    go(folder);
  }

  function hidden() {
    isShown = false;
    watching?.abort();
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
  document.addEventListener("visibilitychange", followVisibility, { signal });
  const bar = h("div", { class: "toolbar" }, trail, button("Refresh", () => go(folder)), upload, picker);
  const listing = h("div", { class: "listing" }, list.element, remark, stale, pages.element);
  const halves = h("div", { class: "halves" }, listing, viewer.element);
  const parts = [bar, queue.element, errors.element, halves];
  return { element: h("div", { class: "card panel" }, parts), shown, hidden };
}
