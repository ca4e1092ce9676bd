// It is read when it is opened and when asked, never on a timer, which would keep the sandbox from pausing.
import { call } from "../api.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { table } from "../table.js";
import { name as shownName } from "../text.js";
import { button, note, notice, state, working } from "../widgets.js";

export function refusals({ name, signal }) {
  const errors = notice();
  const refresh = button("Refresh", shown);
  const list = table({
    label: "Refused hosts",
    key: (refusal) => refusal.host,
    columns: [
      { title: "Host", kind: "name", cell: ({ host, message }) => [shownName(host), note(shownName(message))] },
      { title: "Times", kind: "number", cell: ({ count }) => count.toLocaleString("en") },
      { title: "First", kind: "extra", cell: ({ first }) => when(first * 1000) },
      { title: "Last", kind: "muted", cell: ({ last }) => when(last * 1000) },
    ],
    empty: () =>
      state(
        "Nothing has been refused since it last started or resumed",
        note("A pause empties this list. The audit log keeps every refusal."),
      ),
  });

  async function load() {
    try {
      list.show((await call("GET", `/sandboxes/${name}/refusals`, { signal })).items);
    } catch (error) {
      list.showFailure();
      throw error;
    }
  }

  function shown() {
    working(refresh, errors, load);
  }

  const about = h("span", { class: "muted grow" }, "The latest 100 since it started or resumed, by its own account.");
  const bar = h("div", { class: "toolbar" }, about, refresh);
  const listing = h("div", { class: "listing" }, list.element);
  return { element: h("div", { class: "card panel" }, bar, errors.element, listing), shown };
}
