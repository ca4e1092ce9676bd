import { call, Problem } from "../api.js";
import { ask } from "../dialog.js";
import { fill, h } from "../dom.js";
import { labelTexts, limits } from "../format.js";
import { checkbox, field, notice } from "../widgets.js";

const DEFAULT_TEMPLATE = "python";
const PLAIN = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
const LIMITS = { cpu: "CPU", memory: "Memory", disk: "Disk" };

const textInput = (more) => h("input", { ...PLAIN, ...more });
const given = (input) => input.value.trim() || undefined;
const words = (input) => input.value.split(/[\s,]+/).filter(Boolean);
const unlessEmpty = (collection) => (Object.keys(collection).length ? collection : undefined);

export function nameField(more) {
  const input = textInput({ maxlength: 63, placeholder: "A random one", ...more });
  return { element: field("Name", input, "Lowercase letters, digits and hyphens."), value: () => given(input) };
}

/** Its value is null for never. The gateway reads the text, as it does a limit's. */
export function durationField(title, value) {
  const input = textInput({ value, placeholder: "Never" });
  const text = () => (/^(0*|never)$/i.test(input.value.trim()) ? null : input.value);
  return { element: field(title, input, "Such as 90s, 10m, 2h or 7d."), value: text };
}

export function networkFields(network) {
  const hosts = textInput({ value: network?.allow.join(", "), placeholder: "example.com, *.example.org" });
  const packages = checkbox("It may install packages");
  packages.input.checked = Boolean(network?.packages);
  const element = [field("Hosts it may reach", hosts, "None by default. * is any public host."), packages.element];
  return { element, value: () => ({ allow: words(hosts), packages: packages.input.checked }) };
}

export function labelsField(labels) {
  const input = textInput({ value: labelTexts(labels).join(", "), placeholder: "team=research, run=42" });

  function pair(word) {
    const [, key, value] = word.match(/^([^=]*)=(.*)$/) ?? [];
    if (!key) throw new Problem(`Labels: write "${word}" as key=value, with no spaces.`);
    return [key, value];
  }

  const element = field("Labels", input, "To find it by, separated by commas.");
  return { element, value: () => Object.fromEntries(words(input).map(pair)) };
}

function variablesIn(text) {
  const pairs = text.split("\n").map((line, at) => {
    const [, name, value] = line.match(/^([^=]*)=(.*)$/s) ?? [];
    if (line.trim() && !name?.trim()) throw new Problem(`Variables: write line ${at + 1} as NAME=value.`);
    return name && [name.trim(), value];
  });
  return Object.fromEntries(pairs.filter(Boolean));
}

/** A `snapshot`, by name, brings its own template, image and root. */
export function createSandbox(signal, snapshot) {
  const [name, errors, network, labels] = [nameField(), notice(), networkFields(), labelsField()];
  const template = h("select", { onchange: showLimits }, h("option", { value: DEFAULT_TEMPLATE }, DEFAULT_TEMPLATE));
  const [image, root] = [textInput({ placeholder: "The template's" }), checkbox("It runs as root")];
  const resources = Object.keys(LIMITS).map((limit) => [limit, textInput()]);
  const variables = h("textarea", { ...PLAIN, rows: 2, wrap: "off", placeholder: "NAME=value" });
  const secrets = textInput({ placeholder: "None" });
  const [lifetime, idle] = [durationField("Delete after", "1h"), durationField("Pause when idle for")];
  const pausesAtExpiry = checkbox("When its lifetime ends, pause it instead of deleting it");
  let templates = [];

  function offer({ items }) {
    const option = ({ name, resources }) =>
      h("option", { value: name, selected: name === DEFAULT_TEMPLATE }, `${name} (${limits(resources)})`);
    templates = items;
    if (items.length) fill(template, items.map(option));
    showLimits();
  }

  function showLimits() {
    const chosen = templates.find(({ name }) => name === template.value);
    for (const [limit, input] of resources) input.placeholder = chosen?.resources[limit] ?? "";
  }

  // The gateway discards a sandbox whose caller has stopped waiting, so Cancel leaves none behind.
  async function act(signal) {
    const asked = resources.filter(([, input]) => given(input)).map(([limit, input]) => [limit, given(input)]);
    const origin = { template: template.value, image: given(image), root: root.input.checked || undefined };
    const json = {
      name: name.value(),
      ...(snapshot ? { snapshot } : origin),
      resources: unlessEmpty(Object.fromEntries(asked)),
      network: network.value(),
      labels: unlessEmpty(labels.value()),
      env: unlessEmpty(variablesIn(variables.value)),
      secrets: unlessEmpty(words(secrets)),
      ttlSeconds: lifetime.value(),
      onExpiry: pausesAtExpiry.input.checked ? "pause" : undefined,
      idleSeconds: idle.value() ?? undefined,
    };
    const box = await call("POST", "/sandboxes", { json, signal });
    location.hash = `#/sandboxes/${box.name}`;
  }

  const row = (...fields) => h("div", { class: "fields" }, fields);
  const body = [
    row(name.element, !snapshot && field("Template", template)),
    !snapshot && [field("Image", image, "Any Linux image that the template allows, such as debian:12."), root.element],
    errors.element,
    row(resources.map(([limit, input]) => field(LIMITS[limit], input))),
    network.element,
    field("Variables", variables, "One on each line. They are not secret."),
    field("Secrets", secrets, "Secrets to read, separated by commas. Their keys become variables."),
    labels.element,
    row(lifetime.element, idle.element),
    pausesAtExpiry.element,
  ];
  const title = snapshot ? `New sandbox from ${snapshot}` : "New sandbox";
  ask({ title, body, verb: "Create", doing: "Starting…", act, signal });
  if (!snapshot) call("GET", "/templates", { signal }).then(offer, errors.show);
}
