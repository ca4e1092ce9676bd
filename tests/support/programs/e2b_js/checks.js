// E2B's JavaScript SDKs against the gateway in E2B_API_URL. Usage: node checks.js ALLOWED_URL OTHER_URL
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { ALL_TRAFFIC, CommandExitError, FileNotFoundError, Sandbox, Template, TimeoutError } from "e2b";

const urls = process.argv.slice(2);
const metadata = { "a run": `${randomBytes(4).toString("hex")} & 50%` };
const box = await Interpreter.create({ metadata, envs: { GREETING: "hello" }, timeoutMs: 600_000 });
const run = async (command, options) => (await box.commands.run(command, options)).stdout;
after(() => box.kill());

async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `waited too long for ${condition}`);
  }
}

test("lists, timeouts and metrics", async () => {
  const found = await Sandbox.list({ query: { metadata, state: ["running"] } }).nextItems();
  assert.deepEqual(found.map((info) => [info.sandboxId, info.metadata]), [[box.sandboxId, metadata]]);
  await box.setTimeout(2_000_000);
  assert.ok((await box.getInfo()).endAt - Date.now() > 1_900_000);
  assert.equal((await box.getMetrics())[0].memTotal, 512 * 2 ** 20);
});

test("commands", async () => {
  assert.equal(await run("echo $GREETING $HOME $(pwd -P) $(whoami)"), "hello /home/user /home/user user\n");
  assert.equal(await run("whoami; sudo whoami") + (await run("whoami", { user: "root" })), "user\nroot\nroot\n");
  assert.equal(await run("setsid echo detached; sleep 300 &"), "detached\n");
  await assert.rejects(run("echo no >&2; exit 3"), (e) => e instanceof CommandExitError && e.exitCode === 3 && e.stderr === "no\n");
  await assert.rejects(run("sleep 300", { timeoutMs: 300 }), TimeoutError);

  const cat = await box.commands.run("cat", { background: true, stdin: true });
  await cat.disconnect();
  assert.ok((await box.commands.list()).some((process) => process.pid === cat.pid && process.args.includes("cat")));
  const again = await box.commands.connect(cat.pid);
  await box.commands.sendStdin(cat.pid, "é\n");
  await box.commands.closeStdin(cat.pid);
  assert.equal((await again.wait()).stdout, "é\n");
  const sleeper = await box.commands.run("sleep 300", { background: true });
  assert.equal(await sleeper.kill(), true);
  await assert.rejects(sleeper.wait(), CommandExitError);
  assert.equal(await sleeper.kill(), false);
});

test("terminals", async () => {
  let screen = "";
  const terminal = await box.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) });
  await box.pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /30 100/);
});

test("files", async () => {
  const bytes = randomBytes(3_000_000);
  assert.equal((await box.files.write("data/é b.bin", new Blob([bytes]))).path, "/home/user/data/é b.bin");
  assert.ok(bytes.equals(await box.files.read("~/data/é b.bin", { format: "bytes" })));
  await box.files.write([{ path: "data/a", data: "1" }, { path: "/tmp/b", data: "2" }]);
  await box.files.write("data/zipped", "3", { gzip: true });
  assert.equal(await run("cat data/a /tmp/b data/zipped"), "123");
  assert.deepEqual([await box.files.makeDir("data/sub"), await box.files.makeDir("data/sub")], [true, false]);
  await box.files.rename("data/a", "data/sub/a");
  const entries = await box.files.list("data", { depth: 2 });
  assert.deepEqual(entries.map((entry) => `${entry.name} ${entry.type} ${entry.owner}`).sort(), [
    "a file user", "sub dir user", "zipped file user", "é b.bin file user",
  ]);
  await box.files.remove("data");
  assert.equal(await box.files.exists("data"), false);
  await assert.rejects(box.files.read("data"), FileNotFoundError);
});

test("watching", async () => {
  const events = [];
  await box.files.makeDir("watched/inner");
  const watch = await box.files.watchDir("watched", (event) => events.push(`${event.type} ${event.name}`), { recursive: true });
  await box.files.write("watched/inner/a", "text");
  await until(() => events.includes("write inner/a"));
  await watch.stop();
});

test("signed URLs", async () => {
  const form = new FormData();
  form.append("file", new Blob(["signed"]), "any");
  assert.equal((await fetch(await box.uploadUrl("signed.txt"), { method: "POST", body: form })).status, 200);
  const url = await box.downloadUrl("signed.txt", { useSignatureExpiration: 60 });
  assert.equal(await (await fetch(url)).text(), "signed");
  assert.equal((await fetch(url.replace("signed.txt", "other.txt"))).status, 401);
});

test("code and contexts", async () => {
  const execution = await box.runCode("import matplotlib.pyplot as plt\nx = 6; print('\\u2028'); plt.plot([1]); plt.show(); x * 7");
  assert.deepEqual([execution.text, execution.logs.stdout.join("")], ["42", "\u2028\n"]);
  assert.ok(execution.results.some((result) => result.png));
  const context = await box.createCodeContext({ cwd: "/tmp" });
  assert.equal((await box.runCode("x", { context })).error.name, "NameError");
  assert.equal((await box.runCode("import os; os.getcwd()", { context })).text, "/tmp");
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("os", { context })).error.name, "NameError");
  await box.removeCodeContext(context);
  assert.ok((await box.listCodeContexts()).every((other) => other.id !== context.id));
});

test("the network", async () => {
  const reached = () => run(`for url in ${urls.join(" ")}; do curl -fs $url/data.json >/dev/null && echo yes || echo no; done`);
  assert.equal(await reached(), "yes\nyes\n");
  await box.updateNetwork({ allowOut: [new URL(urls[0]).host], denyOut: [ALL_TRAFFIC] });
  assert.equal(await reached(), "yes\nno\n");
});

test("pause, fork and snapshots", async (t) => {
  await box.files.write("kept", "text");
  const { snapshotId } = await box.createSnapshot();
  t.after(async () => assert.equal(await Sandbox.deleteSnapshot(snapshotId), true));
  assert.equal((await box.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  const copies = [await Sandbox.create(snapshotId), ...(await box.fork())];
  t.after(() => Promise.all(copies.map((copy) => copy.kill())));
  assert.deepEqual([await box.pause(), await box.isRunning()], [true, false]);
  for (const each of [...copies, await Sandbox.connect(box.sandboxId)]) assert.equal(await each.files.read("kept"), "text");
});

test("what is lacking is refused", async () => {
  await assert.rejects(Template.build(Template().fromImage("debian"), "mine"), /sandlot build/);
  await assert.rejects(box.runCode("1", { language: "java" }), /not supported/);
});
