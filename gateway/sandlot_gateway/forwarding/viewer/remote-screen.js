// noVNC, with a keyboard for every language.
//
// noVNC listens on a canvas, where dead keys and input methods compose nothing, and the VNC server has room for only
// 19 characters that its layout lacks. So a hidden field has the focus. It passes ASCII and the control keys on to
// noVNC, and sends all other text to the gateway in text frames, which keep their order among noVNC's own.
import RFB from "./novnc.js";

const HIDDEN = { position: "absolute", width: "1px", height: "1px", opacity: 0, pointerEvents: "none" };
const NOT_ASCII = /^[^\0-\x7f]+$/;
const COMPOSING = ["Dead", "Process", "Unidentified"];
const COMPOSING_CODE = 229;

/** An RFB that only watches, until its `viewOnly` is false. */
export function connectScreen(area, url) {
  const socket = new WebSocket(url);
  const rfb = Object.assign(new RFB(area, socket), { viewOnly: true, scaleViewport: true, background: "none" });
  const canvas = [...area.querySelectorAll("canvas")].at(-1);
  const field = Object.assign(document.createElement("textarea"), {
    ariaLabel: "The sandbox's keyboard",
    autocapitalize: "off",
    spellcheck: false,
    tabIndex: -1,
  });

  function onKey(event) {
    const isShortcut = (event.ctrlKey && !event.altKey) || event.metaKey;
    // On any layout, a shortcut goes by the Latin letter in the key's place.
    const latin = isShortcut && NOT_ASCII.test(event.key) && event.code.match(/^Key(.)$/)?.[1];
    const key = latin ? (event.shiftKey ? latin : latin.toLowerCase()) : event.key;
    const composes = event.isComposing || event.keyCode === COMPOSING_CODE || COMPOSING.includes(key);
    if (rfb.viewOnly || (event.type === "keydown" && (composes || NOT_ASCII.test(key)))) return;
    const { code, location, ctrlKey, shiftKey, altKey, metaKey } = event;
    const [modifierCapsLock, modifierNumLock] = ["CapsLock", "NumLock"].map((lock) => event.getModifierState(lock));
    const copy = { key, code, location, ctrlKey, shiftKey, altKey, metaKey, modifierCapsLock, modifierNumLock };
    event.preventDefault();
    canvas.dispatchEvent(new KeyboardEvent(event.type, copy));
  }

  function sendText(event) {
    if (event.isComposing) return;
    if (field.value && !rfb.viewOnly && socket.readyState === WebSocket.OPEN) socket.send(field.value);
    field.value = "";
  }

  Object.assign(field.style, HIDDEN);
  for (const type of ["keydown", "keyup"]) field.addEventListener(type, onKey);
  for (const type of ["input", "compositionend"]) field.addEventListener(type, sendText);
  // The sandbox never gets the viewer's own clipboard.
  field.addEventListener("paste", (event) => event.preventDefault());
  canvas.addEventListener("focus", () => rfb.viewOnly || field.focus({ preventScroll: true }));
  canvas.before(field);
  return rfb;
}
