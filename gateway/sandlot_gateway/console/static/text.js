// Show what a sandbox wrote so that it cannot hide anything, reorder its neighbours or fill the page.
import { h } from "./dom.js";

const MAX_NAME_CHARACTERS = 400;
const MAX_OUTPUT_CHARACTERS = 300_000;
// A whole emoji is matched first, since its joiners and selectors are seen in it.
const UNSEEN_IN_NAMES = /\p{RGI_Emoji}|([\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])|./gsv;
// Output keeps its tabs and lines, and the joiners that emoji and some scripts need.
const UNSEEN_IN_OUTPUT = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;
const COLOURS = /\x1b\[[0-9;]*m/g;

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
const spelled = (character) => `‹${codeOf(character)}›`;
const cut = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** A name as an element, with a mark for each character that would not be seen. */
export function name(text) {
  const parts = [...cut(text, MAX_NAME_CHARACTERS).matchAll(UNSEEN_IN_NAMES)];
  const mark = (character) => h("span", { class: "mark" }, codeOf(character));
  const element = h("bdi", { dir: "ltr" }, parts.map(([part, unseen]) => (unseen ? mark(unseen) : part)));
  element.normalize();
  return element;
}

/** The same where only a string will do. */
export function label(text) {
  return cut(text, MAX_NAME_CHARACTERS).replace(UNSEEN_IN_NAMES, (part, unseen) => (unseen ? spelled(unseen) : part));
}

export function prose(text) {
  const plain = cut(text, MAX_OUTPUT_CHARACTERS).replace(COLOURS, "").replace(/\r\n?/g, "\n");
  return plain.replace(UNSEEN_IN_OUTPUT, spelled);
}

/** A condition's message, which is written to follow a colon. */
export function sentence(message) {
  return prose(message).replace(/^./, (first) => first.toUpperCase());
}

export function block(text, kind = "") {
  return h("pre", { class: `output ${kind}`, tabindex: 0 }, prose(text));
}
