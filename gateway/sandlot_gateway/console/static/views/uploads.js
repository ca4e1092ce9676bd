// A queue of uploads. Each file is sent in its turn, and replaces one only if the user agrees.
import { call, Problem } from "../api.js";
import { confirmed } from "../dialog.js";
import { fill, h } from "../dom.js";
import { label } from "../text.js";
import { announce, checkbox, explain, notice } from "../widgets.js";

/** `changed` is called after each file. */
export function uploads(sandbox, signal, changed) {
  const route = `/sandboxes/${sandbox}/files`;
  const [status, errors] = [h("p", { class: "progress muted", role: "status" }), notice()];
  const queue = [];
  let failures = [];

  // The list on the page may be old, so the sandbox is asked.
  async function exists(path) {
    try {
      return Boolean(await call("GET", `${route}/stat`, { query: { path }, signal }));
    } catch (error) {
      if (error.code === "file_not_found") return false;
      throw error;
    }
  }

  async function mayReplace({ file, batch }) {
    if (batch.answer !== undefined) return batch.answer;
    const forAll = checkbox("Do the same for the other files that were chosen with it");
    const hasOthers = queue[1]?.batch === batch;
    const body = [h("p", {}, `The folder already has ${label(file.name)}.`), hasOthers && forAll.element];
    const question = { title: "Replace the file?", body, verb: "Replace", decline: "Skip", isDangerous: true, signal };
    const answer = await confirmed(question);
    if (forAll.input.checked) batch.answer = answer;
    return answer;
  }

  async function send(upload) {
    const path = `${upload.batch.folder}/${upload.file.name}`;
    if ((await exists(path)) && !(await mayReplace(upload))) return;
    await call("PUT", route, { query: { path }, body: upload.file, signal });
    changed();
  }

  async function sendAll() {
    for (; queue.length && !signal.aborted; queue.shift()) {
      showStatus();
      await send(queue[0]).catch((error) => {
        if (signal.aborted) return;
        failures.push(`${label(queue[0].file.name)} was not uploaded. ${explain(error)}`);
        errors.show(new Problem(failures.join("\n")));
      });
    }
    fill(status);
  }

  function showStatus() {
    fill(status, `Uploading ${label(queue[0].file.name)}…`, queue.length > 1 && ` ${queue.length - 1} more waiting.`);
  }

  function add(files, folder) {
    const [batch, wasIdle] = [{ folder }, !queue.length];
    queue.push(...files.map((file) => ({ file, batch })));
    if (!wasIdle) return showStatus();
    failures = [];
    errors.show(null);
    sendAll();
  }

  addEventListener("beforeunload", (event) => queue.length && event.preventDefault(), { signal });
  signal.addEventListener("abort", () => {
    const names = label(queue.map(({ file }) => file.name).join(", "));
    if (names) announce(`These uploads to ${sandbox} were broken off: ${names}`);
  });
  return { element: h("div", {}, status, errors.element), add };
}
