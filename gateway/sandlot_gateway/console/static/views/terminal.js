import { Problem, socketUrl } from "../api.js";
import { fill, h } from "../dom.js";
import { label } from "../text.js";
import { button, explain, wayOut } from "../widgets.js";

const FRAME_BYTES = 32 * 1024;
// A page cannot slow a WebSocket down, so when output comes faster than it can be drawn, the oldest is dropped.
const MAX_BACKLOG_CHARACTERS = 1024 * 1024;
// This ends an escape sequence that the gap has cut, and resets the colours.
const GAP = "\x18\x1b[0m\r\n";
// xterm.js would let these reorder a line, so that `ls` could show "gnp.exe" as "exe.png".
const REORDERING = /\p{Bidi_Control}/gu;
const OPTIONS = {
  fontFamily: getComputedStyle(document.documentElement).getPropertyValue("--mono"),
  fontSize: 13,
  lineHeight: 1.2,
  scrollback: 5000,
  minimumContrastRatio: 4.5,
  theme: { background: "#14171a", foreground: "#e3e6e8", cursor: "#6fd0c0", selectionBackground: "#2f5f58" },
  // A program can print a link whose text hides where it leads.
  linkHandler: { activate() {} },
};

export function terminal({ name, signal, leave }) {
  const [area, status] = [h("div", { class: "terminal-area" }), h("span", { class: "muted grow", role: "status" })];
  const again = button("New shell", start);
  const bar = h("div", { class: "toolbar" }, status, again, wayOut(area, leave));
  let term;
  let socket;
  let backlog = "";
  let isDrawing = false;

  async function open() {
    const { Terminal, FitAddon } = await import("../vendor/xterm.js").catch(() => {
      throw new Problem("The terminal could not be loaded.");
    });
    signal.throwIfAborted();
    const fit = new FitAddon();
    const refit = () => area.offsetWidth && fit.fit();
    const sizes = new ResizeObserver(refit);
    term = new Terminal(OPTIONS);
    term.loadAddon(fit);
    term.open(area);
    refit();
    sizes.observe(area);
    term.onData((text) => type(new TextEncoder().encode(text)));
    term.onBinary((text) => type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
    term.onResize(sendSize);
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      socket?.close();
      term.dispose();
    });
  }

  function send(frame) {
    if (socket?.readyState === WebSocket.OPEN) socket.send(frame);
  }

  function sendSize() {
    send(JSON.stringify({ type: "resize", rows: term.rows, cols: term.cols }));
  }

  function type(data) {
    for (let at = 0; at < data.length; at += FRAME_BYTES) send(data.subarray(at, at + FRAME_BYTES));
  }

  function draw(text) {
    backlog += text;
    if (backlog.length > MAX_BACKLOG_CHARACTERS) {
      const latest = backlog.slice(-MAX_BACKLOG_CHARACTERS / 2);
      backlog = GAP + latest;
      fill(status, "Output came too fast, so some earlier lines were left out.");
    }
    if (!isDrawing) drawBacklog();
  }

  function drawBacklog() {
    const text = backlog.replace(REORDERING, "\ufffd");
    // Just after a key, xterm.js calls back before `write` returns.
    backlog = "";
    isDrawing = Boolean(text) && !signal.aborted;
    if (isDrawing) term.write(text, drawBacklog);
  }

  function end(why) {
    fill(status, why);
    again.hidden = false;
    if (area.contains(document.activeElement)) again.focus();
  }

  async function connect() {
    if (!term) await open();
    backlog = "";
    term.reset();
    term.focus();
    const url = await socketUrl(name, "terminal", signal);
    const decoder = new TextDecoder();
    let exit;
    socket = new WebSocket(`${url}?rows=${term.rows}&cols=${term.cols}`);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      fill(status, "Connected");
      sendSize();
    };
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") exit = `The shell exited with code ${JSON.parse(data).exitCode}.`;
      else if (!signal.aborted) draw(decoder.decode(data, { stream: true }));
    };
    socket.onclose = ({ reason }) => end(exit ?? (label(reason) || "The connection was closed."));
  }

  function start() {
    again.hidden = true;
    fill(status, "Connecting…");
    connect().catch((error) => signal.aborted || end(explain(error)));
  }

  start();
  return { element: h("div", { class: "card panel" }, bar, area), shown: () => term?.focus() };
}
