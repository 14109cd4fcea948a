// What the table of behaviours leaves open: how calls fit Node's streams, signals and errors.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { after, test } from "node:test";

import { Ferry, type Input } from "ferry-sandbox";

import { eventually, failure, firstLine, sh } from "./helpers.js";

const ferry = new Ferry({ onNotice: () => undefined });
const session = await ferry.open("calls", { discard: true });
after(() => session.down());

/** More than the server sends before it waits for the reader. */
const plenty = 3 << 20;
const flood = ["head", "-c", String(plenty), "/dev/zero"];

test("errors have Node's codes", async () => {
  await assert.rejects(session.readFile("/tmp/absent"), { name: "FerryError", code: "ENOENT", kind: "not_found" });
  await assert.rejects(session.readFile("/tmp"), { code: "EISDIR" });
  await assert.rejects(session.readFile("/etc/passwd/below"), { code: "ENOTDIR" });
  await assert.rejects(session.writeFile("/usr/denied", ""), { code: "EACCES" });
  await assert.rejects(buffer(session.readStream("/tmp/absent")), { code: "ENOENT" });
  await assert.rejects(session.spawn(["true"], { cwd: "/absent" }), { code: "ENOENT", kind: "no_folder" });
});

test("no option is dropped or changed in silence", async () => {
  const mistakes = [{ timeout: 5000 }, { timeoutMs: NaN }, { unknown: 1 }, { onOutptu: () => 1 }, { env: { A: "\ud800" } }];
  for (const mistake of mistakes) {
    await assert.rejects(session.exec(["true"], mistake), { kind: "usage" });
    await assert.rejects(ferry.run(["true"], mistake), { kind: "usage" });
  }
  await assert.rejects(session.writeFile("/tmp/never", undefined as unknown as Input), { kind: "usage" });
  await assert.rejects(session.readFile("/tmp/never"), { code: "ENOENT" });
});

test("the keys of a map keep their case, and times are dates", async () => {
  const { stdout, startedAt, timingsMs } = await ferry.run(sh("echo $camelCase $snake_case"), { env: { camelCase: "1", snake_case: "2" } });
  assert.equal(stdout.toString(), "1 2\n");
  assert.ok(startedAt instanceof Date);
  assert.equal(typeof timingsMs.total, "number");
});

test("a signal that is aborted already starts nothing", async () => {
  const signal = AbortSignal.abort("why");
  await assert.rejects(session.exec(["touch", "/tmp/never"], { signal }), { name: "AbortError", code: "ABORT_ERR", cause: "why" });
  await assert.rejects(session.readFile("/tmp/never"), { code: "ENOENT" });
});

test("many calls share a signal without a warning, and leave no listener on it", async () => {
  const { signal } = new AbortController();
  await Promise.all(Array.from({ length: 20 }, () => session.jobs({ signal })));
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("an aborted run brings its edits home, and its loop rejects", async () => {
  const controller = new AbortController();
  await using command = await ferry.spawn(sh("echo so far >aborted.txt; echo ready; exec sleep 600"), { signal: controller.signal });
  await firstLine(command);
  controller.abort("why");
  await assert.rejects(firstLine(command), { name: "AbortError", cause: "why" });
  assert.equal((await failure(command.wait())).result?.state, "landed");
  assert.equal(await readFile("aborted.txt", "utf8"), "so far\n");
});

test("disposing of a command stops it, even while its output is held back", async () => {
  let pid;
  {
    await using command = await session.spawn(sh("echo $$; read line; exec cat /dev/zero"));
    pid = await firstLine(command);
    await command.write("\n");
  }
  assert.notEqual((await session.exec(sh(`kill -0 ${pid}`))).exitCode, 0);
});

test("wait passes over output that nobody reads, and takes none from a loop", async () => {
  const unread = await session.spawn(flood);
  assert.equal((await unread.wait()).stdout.length, plenty);

  const read = await session.spawn(flood);
  const waiting = read.wait();
  let bytes = 0;
  for await (const { data } of read) {
    bytes += data.length;
  }
  assert.equal(bytes, plenty);
  assert.equal((await waiting).exitCode, 0);
});

test("writes keep their order, and say when the command has ended", async () => {
  await using command = await session.spawn(["cat"]);
  const large = Buffer.alloc(plenty, "x");
  const [, , , { stdout }] = await Promise.all([command.write(large), command.write("end"), command.end(), command.wait()]);
  assert.ok(stdout.equals(Buffer.concat([large, Buffer.from("end")])));
  assert.equal(await command.write("late"), false);
});

test("each attempt's output is streamed with its number", async () => {
  const bytes = [0, 0, 0];
  await ferry.attempts(2, flood, {
    maxOutput: 0,
    onOutput({ attempt = 0, data }) {
      bytes[attempt] = (bytes[attempt] ?? 0) + data.length;
    },
  });
  assert.deepEqual(bytes, [0, plenty, plenty]);
});

test("a callback or a stream that throws stops the command, and the call rejects with that error", async () => {
  const own = new Error("the caller's own");
  const endless = sh("echo ready; exec sleep 600");
  function fail(): never {
    throw own;
  }
  await assert.rejects(session.exec(endless, { onOutput: () => Promise.reject(own) }), (error) => error === own);
  await assert.rejects(session.exec(endless, { onProgress: fail }), (error) => error === own);
  await assert.rejects(session.exec(endless, { input: createReadStream("absent") }), { code: "ENOENT", syscall: "open" });
});

test("a command never takes input that has failed for the whole", async () => {
  const input = new PassThrough();
  const script = sh("trap '' TERM; echo ready; timeout -s KILL 1 cat && touch /tmp/whole");
  const call = session.exec(script, { input, onOutput: () => void input.destroy(new Error("broken")) });
  await assert.rejects(call, { message: "broken" });
  await assert.rejects(session.readFile("/tmp/whole"), { code: "ENOENT" });
});

test("input that the command does not read to its end is closed", async () => {
  const input = new PassThrough();
  input.write("first\n");
  assert.equal((await session.exec(["head", "-n", "1"], { input })).stdout.toString(), "first\n");
  assert.ok(input.destroyed);
});

test("a web stream is input too, and leaving a download ends it", async () => {
  await session.writeFile("/tmp/large", new Blob([Buffer.alloc(plenty, "x")]).stream());
  // A download that went on would keep this process from exiting.
  for await (const data of session.readStream("/tmp/large")) {
    assert.equal(data.toString("utf8", 0, 1), "x");
    break;
  }
});

test("a detached command can be listed, signalled and read", async () => {
  const job = await session.detach(sh("trap 'echo caught; exit 7' USR2; touch /tmp/ready; while :; do sleep 0.05; done"));
  await eventually(() => session.readFile("/tmp/ready"));
  assert.equal((await session.jobs()).find(({ id }) => id === job)?.exitCode, null);
  await session.kill(job, "SIGUSR2");
  const { exitCode, stdout } = await session.logs(job, { follow: true });
  assert.deepEqual([exitCode, stdout.toString()], [7, "caught\n"]);
});

test("a detached run can be entered, read and waited for", async () => {
  assert.equal((await ferry.plan(["true"])).dir, process.cwd());
  const { id } = await ferry.run(sh("echo waiting; until [ -e go ]; do sleep 0.05; done"), { detach: true, hold: true });
  await (await ferry.enter(id)).writeFile("go", "");
  assert.equal((await ferry.logs(id, { follow: true })).stdout.toString(), "waiting\n");
  assert.equal((await ferry.wait(id)).state, "held");
  assert.ok((await ferry.list()).some((run) => run.id === id));
});

test("disposing ends neither a session that was found, nor the work that down has held", async () => {
  {
    await using found = await ferry.session("calls");
    assert.equal(found.id, session.id);
  }
  {
    await using kept = await ferry.open("kept", { discard: true });
    await kept.writeFile("kept.txt", "work");
    await kept.down({ discard: false });
  }
  assert.deepEqual((await ferry.sessions()).map(({ name }) => name), ["calls"]);
  assert.equal((await ferry.show("kept")).state, "held");
});

test("discarding twice is harmless", async () => {
  const twice = await ferry.open("twice", { discard: true });
  assert.equal((await twice.down()).id, twice.id);
  assert.equal((await twice.down()).id, twice.id);
});

test("a set-up that fails has its output in the error", async () => {
  const error = await failure(ferry.open("broken", { setup: "echo why; exit 1", mergeStderr: true }));
  assert.equal(error.kind, "setup_failed");
  assert.match(error.output?.stdout.toString() ?? "", /why/);
});
