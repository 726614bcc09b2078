import assert from "node:assert/strict";
import { randomBytes, randomUUID } from "node:crypto";
import { after, test } from "node:test";

import {
  FileNotFoundError,
  FilesystemEventType,
  Sandbox,
  SandboxNotFoundError,
  Secret,
  TimeoutError,
} from "e2b";

import { eventually, visit } from "./support.js";

const job = randomUUID();
const sandbox = await Sandbox.create({
  timeoutMs: 3_600_000,
  metadata: { job },
  network: { allowPublicTraffic: false },
});
after(() => sandbox.kill());

test("smoke: a command has two outputs and an exit code", async () => {
  const running = sandbox.commands.run("echo $A; echo err >&2; exit 3", { envs: { A: "é€" } });
  await assert.rejects(running, { stdout: "é€\n", stderr: "err\n", exitCode: 3 });
});

test("smoke: streamed input is delivered as it is sent", async () => {
  const cat = await sandbox.commands.run("cat", { background: true, stdin: true });
  const input = sandbox.commands.streamInput(cat.pid);
  await input.send("one ");
  await eventually(() => cat.stdout === "one ");
  await input.send("two ");
  await input.close();
  await cat.sendStdin("three");
  await cat.closeStdin();
  assert.equal((await cat.wait()).stdout, "one two three");
});

test("a command times out", async () => {
  const command = await sandbox.commands.run("sleep 300", { background: true, timeoutMs: 1500 });
  await assert.rejects(command.wait(), TimeoutError);
  await eventually(async () => !(await sandbox.files.exists(`/proc/${command.pid}`)));
});

test("a terminal is resized and rejoined", async () => {
  let screen = "";
  const onData = (data) => void (screen += Buffer.from(data).toString());
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  await terminal.disconnect();
  const again = await sandbox.pty.connect(terminal.pid, { onData });
  await sandbox.pty.resize(terminal.pid, { cols: 132, rows: 50 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  assert.equal((await again.wait()).exitCode, 0);
  assert.match(screen, /50 132/);
});

test("smoke: files go up as forms and as streams", async () => {
  const data = randomBytes(300_000);
  await sandbox.files.write("stream", new Blob([data]).stream(), { gzip: true });
  assert.ok(data.equals(await sandbox.files.read("stream", { format: "bytes" })));

  const names = ['in/a "quoted" name', "in/é€"];
  await sandbox.files.write(names.map((path) => ({ path, data: path })));
  const listed = await sandbox.files.list("in");
  assert.deepEqual(
    listed.map((each) => each.path),
    names.map((name) => `/home/user/${name}`),
  );
  assert.equal(await (await fetch(await sandbox.downloadUrl(names[1]))).text(), names[1]);
  await assert.rejects(sandbox.files.read("missing"), FileNotFoundError);
});

test("a watch streams events with their entries", async () => {
  const events = [];
  await sandbox.files.makeDir("watched");
  const options = { recursive: true, includeEntry: true };
  const watch = await sandbox.files.watchDir("watched", (each) => void events.push(each), options);
  await sandbox.files.makeDir("watched/new");
  await eventually(() => events.some((each) => each.name === "new"));
  await sandbox.files.write("watched/new/file", "text", { metadata: { by: "me" } });
  const write = await eventually(() => events.find((e) => e.type === FilesystemEventType.WRITE));
  await watch.stop();
  assert.deepEqual([write.name, write.entry.metadata], ["new/file", { by: "me" }]);
});

test("smoke: a port needs the traffic token", async () => {
  const serve = `perl -MSocket -e 'socket L, PF_INET, SOCK_STREAM, 0;
    bind L, sockaddr_in(8000, INADDR_ANY); listen L, 1; syswrite STDOUT, "ready";
    accept C, L; sysread C, $_, 9999; syswrite C, "HTTP/1.0 200 OK\\r\\n\\r\\nhello"'`;
  const server = await sandbox.commands.run(serve, { background: true });
  await eventually(() => server.stdout === "ready");
  assert.equal((await visit(sandbox, 8000)).status, 403);
  const token = { "e2b-traffic-access-token": sandbox.trafficAccessToken };
  assert.equal(await (await visit(sandbox, 8000, token)).text(), "hello");
});

test("a fork is listed, paused, resumed and killed under a command", async (t) => {
  await sandbox.files.write("/dev/shm/mark", "inherited");
  const [child] = await sandbox.fork();
  assert.ok(child instanceof Sandbox, child);
  t.after(() => child.kill());
  assert.notEqual(child.trafficAccessToken, sandbox.trafficAccessToken);

  assert.deepEqual([await child.pause(), await child.pause()], [true, false]);
  const listed = await Sandbox.list({ query: { metadata: { job } }, order: "asc" }).nextItems();
  assert.deepEqual(
    listed.map((each) => [each.sandboxId, each.state]),
    [
      [sandbox.sandboxId, "running"],
      [child.sandboxId, "paused"],
    ],
  );
  const resumed = await Sandbox.connect(child.sandboxId);
  assert.equal(await resumed.files.read("/dev/shm/mark"), "inherited");

  const command = await resumed.commands.run("sleep 300", { background: true });
  const cut = assert.rejects(command.wait(), /killed or reached its end of life/);
  assert.equal(await child.kill(), true);
  await cut;
  await assert.rejects(Sandbox.connect(child.sandboxId), SandboxNotFoundError);
});

test("a secret has versions, and never shows its value", async () => {
  const name = `js-${job}`;
  const made = await Secret.create(name, "dummy-first-value", { metadata: { by: "me" } });
  const updated = await Secret.update(made.secretId, "dummy-second-value");
  const listed = await Secret.list().nextItems();
  assert.deepEqual([made.version, updated.version, made.metadata], [1, 2, { by: "me" }]);
  assert.ok(listed.some((each) => each.name === name));
  assert.doesNotMatch(JSON.stringify([made, updated, listed]), /dummy-/);
  assert.deepEqual([await Secret.destroy(name), await Secret.exists(name)], [true, false]);
});
