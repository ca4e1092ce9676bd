// What the resource says of a sandbox. None of it is asked of the sandbox itself.
import { h } from "../dom.js";
import { amount, bytes, exactSpan, expiry, labelTexts, when } from "../format.js";
import { failedToPause, isUp } from "../states.js";
import { name, sentence } from "../text.js";
import { facts } from "../widgets.js";

const group = (title, pairs) => h("section", {}, h("h2", {}, title), facts(pairs));
const list = (items) => (items?.length ? items.map((item) => h("code", {}, name(item))) : "None");
const size = (quantity) => (quantity ? bytes(amount(quantity)) : "–");

export function overview(box) {
  const { cpu, memory, disk, processes } = box.resources;
  const isWell = isUp(box) && !failedToPause(box);
  return h(
    "div",
    { class: "overview" },
    !isWell && box.message && h("p", { class: "remark" }, sentence(box.message)),
    group("Sandbox", [
      ["Template", box.template],
      ["Image", box.image && name(box.image)],
      ["Snapshot", box.snapshot],
      ["Root", box.root ? "Yes" : "No"],
      ["Isolation", box.isolation === "gvisor" ? "gVisor" : box.isolation],
      ["Created", when(box.createdAt)],
      ["Expires", expiry(box)],
      ["On expiry", box.ttlSeconds ? (box.onExpiry === "pause" ? "Paused" : "Deleted") : null],
      ["Pauses when idle", box.idleSeconds ? `After ${exactSpan(box.idleSeconds)}` : "Never"],
      ["Labels", list(labelTexts(box.labels))],
    ]),
    group("Limits", [
      ["CPU", cpu ? amount(cpu) : "–"],
      ["Memory", size(memory)],
      ["Disk", size(disk)],
      ["Processes", processes ?? "–"],
      ["Not enforced", box.unenforcedLimits.join(", ")],
    ]),
    group("Access", [
      ["Hosts", list(box.network?.allow)],
      ["Package indexes", box.network?.packages ? "Allowed" : "Refused"],
      ["Secrets", list(box.secrets)],
      ["Credentials", list(box.credentials?.map(({ secret, hosts }) => `${secret} for ${hosts.join(", ")}`))],
      ["Variables", list(Object.keys(box.env))],
    ]),
  );
}
