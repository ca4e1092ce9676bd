// Follow a run in a sandbox: its output as it comes, then its Result.
import { call, parseExactly, Problem, reaching, request } from "./api.js";
import { takesCalls } from "./states.js";

const RETRY_MILLISECONDS = 2000;
const HEADERS = { Accept: "application/x-ndjson" };

/**
 * The run's Result. With `python`, a request's body, the run is started first. `onOutput` is given a stream's name and
 * some text. A broken connection is made again, and `onTrouble` is given the error meanwhile, then null.
 */
export async function follow({ sandbox, id, python, signal, onOutput, onTrouble }) {
  const route = `/sandboxes/${sandbox}`;
  const query = { stdoutOffset: 0, stderrOffset: 0 };
  const start = () =>
    request("POST", `${route}/python`, { json: python, headers: { ...HEADERS, "Idempotency-Key": id }, signal });

  // Any call wakes a paused sandbox, or stops its pause, and only the user may ask for that.
  async function attach() {
    if (!takesCalls(await call("GET", route, { signal }))) throw new Problem("The sandbox is not running.");
    return request("GET", `${route}/runs/${id}`, { query, headers: HEADERS, signal });
  }

  for (let open = python ? start : attach; ; open = attach) {
    try {
      const reply = await open();
      onTrouble(null);
      for await (const line of lines(reply.body)) {
        const { type, data, offset, result } = parseExactly(line);
        if (type === "result") return result;
        query[`${type}Offset`] = offset;
        onOutput(type, data);
      }
      throw new Problem("The connection to the run was closed.");
    } catch (error) {
      const mayPass = !error.status || (open === attach && (error.status === 429 || error.status >= 500));
      if (!(error instanceof Problem && mayPass)) throw error;
      onTrouble(new Problem(`${error.message} Trying again…`));
      await new Promise((resolve) => setTimeout(resolve, Math.max(RETRY_MILLISECONDS, (error.retrySeconds ?? 0) * 1000)));
    }
  }
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read; !(read = await reaching(reader.read())).done; ) {
    const pieces = read.value.split("\n");
    pieces[0] = unfinished + pieces[0];
    unfinished = pieces.pop();
    yield* pieces.filter(Boolean);
  }
}
