import { h } from "./dom.js";
import { button, notice, working } from "./widgets.js";

/**
 * A modal form. It closes once `act` has succeeded, and shows why if it fails. It also closes when `signal` aborts.
 * Cancel stays on offer, so `act` must undo its work when the signal that it is given aborts. Resolves once it is closed.
 */
export function ask({ title, body, verb, doing, decline = "Cancel", isDangerous, act, signal }) {
  const [errors, life] = [notice(), new AbortController()];
  const submit = h("button", { class: isDangerous ? "danger solid" : "primary" }, verb);
  const cancel = button(decline, () => dialog.close());
  const form = h("form", { onsubmit }, h("h2", {}, title), body);
  const dialog = h("dialog", { "aria-label": title, onclose }, form);

  function onclose() {
    life.abort();
    dialog.remove();
  }

  function onsubmit(event) {
    event.preventDefault();
    working(submit, errors, () => act(life.signal).then(() => dialog.close()), doing);
  }

  form.append(h("footer", {}, errors.element, cancel, submit));
  signal.addEventListener("abort", () => dialog.close(), { signal: life.signal });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => life.signal.addEventListener("abort", resolve));
}

/** Whether the user agrees. This is for what cannot be cancelled: the dialog is gone before the work begins. */
export async function confirmed(question) {
  let agrees = false;
  await ask({ ...question, act: async () => (agrees = true) });
  return agrees;
}
