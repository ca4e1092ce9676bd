// The sandbox's browser, over VNC. It never reconnects by itself, since that would wake a sandbox that has paused.
import { Problem, socketUrl } from "../api.js";
import { fill, h } from "../dom.js";
import { button, explain, wayOut } from "../widgets.js";

export function screen({ name, signal, leave }) {
  const [area, status] = [h("div", { class: "screen-area" }), h("span", { class: "muted grow", role: "status" })];
  const control = button("Take over", () => setControl(rfb.viewOnly));
  const again = button("Reconnect", shown);
  const hint = wayOut(area, leave);
  let rfb = null;
  let attempt = null;

  function setControl(inControl) {
    rfb.viewOnly = hint.hidden = !inControl;
    control.hidden = false;
    fill(status, inControl ? "You have the mouse and keyboard" : "Watching");
    fill(control, inControl ? "Just watch" : "Take over");
    if (inControl) rfb.focus();
  }

  function wait(why, canRetry) {
    if (element.contains(document.activeElement)) leave();
    fill(status, why);
    control.hidden = hint.hidden = true;
    again.hidden = !canRetry;
  }

  async function connect(own) {
    const loading = import("../viewer/remote-screen.js").catch(() => {
      throw new Problem("The screen could not be loaded. Reload the page.");
    });
    const [{ connectScreen }, url] = await Promise.all([loading, socketUrl(name, "vnc", own)]);
    own.throwIfAborted();
    rfb = connectScreen(area, `${url}websocket`);
    // It starts by watching, so that a stray mouse does not disturb an agent at work.
    rfb.addEventListener("connect", () => own.aborted || setControl(false));
    rfb.addEventListener("disconnect", () => {
      if (own.aborted) return;
      rfb = null;
      wait("The connection was closed.", true);
    });
  }

  function shown() {
    const own = (attempt = new AbortController()).signal;
    wait("Connecting…", false);
    connect(own).catch((error) => own.aborted || wait(explain(error), true));
  }

  function hidden() {
    attempt?.abort();
    rfb?.disconnect();
    rfb = null;
  }

  const element = h("div", { class: "card panel" }, h("div", { class: "toolbar" }, status, hint, control, again), area);
  signal.addEventListener("abort", hidden);
  return { element, shown, hidden };
}
