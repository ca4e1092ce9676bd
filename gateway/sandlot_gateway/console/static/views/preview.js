// Show or download one file. Its bytes never get a type that a browser would open as a document.
import { Problem, readFile } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes } from "../format.js";
import { block, label, name } from "../text.js";
import { button, note, notice, state, working } from "../widgets.js";

const MAX_TEXT_BYTES = 256 * 1024;
const MAX_IMAGE_BYTES = 16 * 1024 * 1024;
const MAX_DOWNLOAD_BYTES = 512 * 1024 * 1024;
const SAVE_MILLISECONDS = 10_000;
const IMAGE = /\.(png|jpe?g|gif|webp)$/i;

const addressOf = (blob, type) => URL.createObjectURL(new Blob([blob], { type }));
const noPreview = (why) => state("No preview", note(why));

/** Escape calls `leave`. */
export function preview(sandbox, signal, leave) {
  const onkeydown = (event) => event.key === "Escape" && leave();
  const element = h("section", { class: "preview", "aria-label": "Preview", onkeydown });
  let reading = null;

  function clear() {
    reading?.abort();
    fill(element, state("Choose a file to see it here."));
  }

  async function show(entry) {
    const hadFocus = element.contains(document.activeElement);
    reading?.abort();
    const own = (reading = new AbortController()).signal;
    const [errors, body] = [notice(), h("div", { class: "content" }, state("Loading…"))];
    const save = button("Download", () => working(save, errors, () => download(entry), "Downloading…"));
    const bar = h("div", { class: "toolbar" }, h("h2", { class: "grow" }, name(entry.name)), save);
    fill(element, bar, errors.element, body);
    if (hadFocus) focus();
    try {
      fill(body, await (IMAGE.test(entry.name) ? picture : text)(entry, own));
    } catch (error) {
      errors.show(error);
      fill(body);
    }
  }

  function focus() {
    element.querySelector("button").focus();
  }

  async function text({ path }, own) {
    const { blob, isWhole } = await readFile(sandbox, path, MAX_TEXT_BYTES, own);
    const content = await blob.text();
    if (content.includes("\0")) return noPreview("This file is not text.");
    if (!content) return state("This file is empty.");
    return [!isWhole && note(`These are its first ${bytes(MAX_TEXT_BYTES)}.`), block(content, "bare")];
  }

  async function picture(entry, own) {
    const { blob, isWhole } = await readFile(sandbox, entry.path, MAX_IMAGE_BYTES, own);
    if (!isWhole) return noPreview(`This image is larger than ${bytes(MAX_IMAGE_BYTES)}.`);
    // Browsers tell raster formats apart by their bytes, and never take one of them for SVG.
    const image = h("img", { class: "plot", alt: label(entry.name), src: addressOf(blob, "image/png") });
    const shown = await image.decode().then(() => image, () => noPreview("This file is not an image."));
    URL.revokeObjectURL(image.src);
    return shown;
  }

  async function download(entry) {
    const found = entry.size <= MAX_DOWNLOAD_BYTES && (await readFile(sandbox, entry.path, MAX_DOWNLOAD_BYTES, signal));
    if (!found.isWhole) throw new Problem(`The console downloads up to ${bytes(MAX_DOWNLOAD_BYTES)}. Use the CLI.`);
    const href = addressOf(found.blob, "application/octet-stream");
    // The browser itself replaces what is unsafe in a file's name.
    h("a", { href, download: entry.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVE_MILLISECONDS);
  }

  signal.addEventListener("abort", clear);
  clear();
  return { element, show, focus, clear };
}
