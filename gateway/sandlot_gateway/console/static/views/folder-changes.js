// The changes in one folder of a sandbox.
import { Problem, reaching, request } from "../api.js";

const GATHER_MILLISECONDS = 200;

/** Resolves once the watch is in place, to a function that gives `take` each batch of changes until it throws why not. */
export async function watchFolder(sandbox, path, signal) {
  const reply = await request("GET", `/sandboxes/${sandbox}/files/watch`, { query: { path }, signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();

  return async (take) => {
    for (let rest = ""; ; ) {
      const { done, value } = await reaching(reader.read());
      if (done) throw new Problem("The gateway closed the connection.");
      const texts = (rest + value).split("\n");
      rest = texts.pop();
      const lines = texts.filter(Boolean).map((text) => JSON.parse(text));
      const changes = lines.filter((line) => "name" in line);
      if (changes.length && !signal.aborted) take(changes);
      if (lines.at(-1)?.error) throw new Problem(lines.at(-1).error.detail);
      await new Promise((resolve) => setTimeout(resolve, GATHER_MILLISECONDS));
    }
  };
}
