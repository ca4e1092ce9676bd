// A run's Result, as `parseExactly` gives it. Of its rich outputs only raster images and text are shown: HTML and SVG
// can hold scripts and forms.
import { toNumber } from "../api.js";
import { h } from "../dom.js";
import { bytes, duration } from "../format.js";
import { block, label } from "../text.js";
import { badge, note } from "../widgets.js";

const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_OUTPUTS = 100;
export const STREAMS = { stdout: "Output", stderr: "Standard error" };

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const part = (title, ...content) => h("section", {}, h("h3", {}, title), content);

function rich(bundle) {
  const plain = bundle["text/plain"];
  const type = IMAGES.find((each) => typeof bundle[each] === "string");
  if (type) {
    const alt = typeof plain === "string" ? label(plain) : "An image from the sandbox";
    return h("img", { class: "plot", alt, src: `data:${type};base64,${bundle[type]}` });
  }
  const text = plain ?? bundle["application/json"];
  return text == null ? note(`Not shown: ${label(Object.keys(bundle).join(", "))}`) : block(asText(text));
}

function failure({ type, message, traceback }) {
  return block(traceback.includes(message) && traceback ? traceback : `${traceback}${type}: ${message}`, "failed");
}

export function result({ status, exitCode, durationSeconds, resources, stdout, stderr, outputs, error, ...rest }) {
  const peak = toNumber(resources?.peakMemoryBytes);
  const figures = [
    exitCode != null && `exit code ${exitCode}`,
    duration(toNumber(durationSeconds)),
    peak > 0 && `peak memory ${bytes(peak)}`,
  ];
  // Python prints its traceback on standard error too.
  const complaints = error?.traceback ? stderr.replace(error.traceback, "") : stderr;
  const parts = [
    stdout && part(STREAMS.stdout, block(stdout)),
    complaints.trim() && part(STREAMS.stderr, block(complaints)),
    outputs.slice(0, MAX_OUTPUTS).map(rich),
    rest.result != null && part("Result", block(JSON.stringify(rest.result, null, 2))),
    error && part("Error", failure(error)),
  ].flat();
  return h(
    "div",
    { class: "result" },
    h("p", { class: "phase" }, badge(status), h("span", { class: "muted" }, figures.filter(Boolean).join(" · "))),
    parts.some(Boolean) ? parts : note("It printed nothing."),
    (rest.truncated || outputs.length > MAX_OUTPUTS) && note("Some output was left out."),
    rest.session?.alive === false && note("The session's variables were lost. The next cell starts afresh."),
  );
}
