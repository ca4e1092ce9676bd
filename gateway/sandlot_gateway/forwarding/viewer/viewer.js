import { connectScreen } from "./remote-screen.js";

const RETRY_MILLISECONDS = 2000;
const [name, status, clipboard, control, screen] = ["name", "status", "clipboard", "control", "screen"].map((id) =>
  document.getElementById(id),
);
let rfb;
// It starts by watching, so that a stray mouse does not disturb an agent at work.
let inControl = false;

function showMode() {
  rfb.viewOnly = clipboard.hidden = !inControl;
  status.textContent = inControl ? "You have the mouse and keyboard" : "Watching";
  control.textContent = inControl ? "Just watch" : "Take over";
  control.disabled = false;
  if (inControl) rfb.focus();
}

function connect() {
  rfb = connectScreen(screen, new URL("websocket", location.href).href.replace(/^http/, "ws"));
  rfb.addEventListener("connect", showMode);
  rfb.addEventListener("clipboard", (event) => (clipboard.value = event.detail.text));
  rfb.addEventListener("disconnect", reconnect);
}

function reconnect() {
  control.disabled = true;
  retryLater("Reconnecting…");
}

function retryLater(why) {
  status.textContent = why;
  setTimeout(retry, RETRY_MILLISECONDS);
}

async function retry() {
  // A page cannot see why a WebSocket was refused, but it can ask for itself again.
  const reply = await fetch(location.href).catch(() => null);
  if (!reply || reply.status === 429 || reply.status >= 500) retryLater("Reconnecting…");
  else if (!reply.ok) status.textContent = (await reply.json()).detail;
  else if (reply.headers.get("Sandlot-Paused") === "true") retryLater("Paused. Reload this page to wake it.");
  else connect();
}

control.addEventListener("click", () => {
  inControl = !inControl;
  showMode();
});
clipboard.addEventListener("input", () => rfb.clipboardPasteFrom(clipboard.value));
name.textContent = location.pathname.match(/\/s\/([^/]+)/)[1];
document.title = `${name.textContent} · Sandlot`;
connect();
