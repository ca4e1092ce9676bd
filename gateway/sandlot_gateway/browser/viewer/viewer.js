import RFB from "./novnc.js";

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
  rfb = new RFB(screen, new URL("websocket", location.href).href.replace(/^http/, "ws"));
  Object.assign(rfb, { viewOnly: true, scaleViewport: true, background: "transparent" });
  rfb.addEventListener("connect", showMode);
  rfb.addEventListener("clipboard", (event) => (clipboard.value = event.detail.text));
  rfb.addEventListener("disconnect", reconnect);
}

async function reconnect() {
  control.disabled = true;
  status.textContent = "Reconnecting…";
  // A page cannot see why a WebSocket was refused, but it can ask for itself again.
  const reply = await fetch(location.href).catch(() => null);
  if (reply?.status >= 400 && reply.status < 500) status.textContent = (await reply.json()).detail;
  else setTimeout(connect, RETRY_MILLISECONDS);
}

control.addEventListener("click", () => {
  inControl = !inControl;
  showMode();
});
clipboard.addEventListener("input", () => rfb.clipboardPasteFrom(clipboard.value));
name.textContent = location.pathname.match(/\/s\/([^/]+)/)[1];
document.title = `${name.textContent} · Sandlot`;
connect();
