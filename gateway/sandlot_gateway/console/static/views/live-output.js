// The latest output of a run that has not ended.
import { fill, h } from "../dom.js";
import { block, prose } from "../text.js";
import { badge, note } from "../widgets.js";
import { part, STREAMS } from "./result.js";

const MAX_CHARACTERS = 64 * 1024;
const DRAW_MILLISECONDS = 100;

function stream(title) {
  const [screen, remark] = [block(""), h("div")];
  const element = part(title, remark, screen);
  let text = "";
  let timer = null;

  function draw() {
    const isAtEnd = screen.scrollTop + screen.clientHeight >= screen.scrollHeight - 4;
    timer = null;
    element.hidden = false;
    fill(screen, prose(text));
    if (isAtEnd) screen.scrollTop = screen.scrollHeight;
  }

  function add(more) {
    text += more;
    if (text.length > MAX_CHARACTERS) {
      text = text.slice(-MAX_CHARACTERS);
      if (!remark.firstChild) fill(remark, note("Earlier output is left out."));
    }
    timer ??= setTimeout(draw, DRAW_MILLISECONDS);
  }

  element.hidden = true;
  return { element, add };
}

export function liveOutput() {
  const streams = Object.fromEntries(Object.entries(STREAMS).map(([name, title]) => [name, stream(title)]));
  const parts = [h("p", { class: "phase" }, badge("Running")), Object.values(streams).map(({ element }) => element)];
  // A screen reader would otherwise read all of it again at each change.
  const element = h("div", { class: "result", "aria-live": "off" }, parts);
  return { element, add: (name, text) => streams[name].add(text) };
}
