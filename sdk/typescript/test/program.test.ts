// How the package starts the ferry program, and what happens when either of the two ends.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { Ferry, Session } from "ferry-sandbox";

import { eventually, firstLine, sh } from "./helpers.js";

/** Returns a client whose program is a script. */
async function scripted(name: string, script: string): Promise<Ferry> {
  const executable = resolve("..", name);
  await writeFile(executable, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return new Ferry({ executable, onNotice: () => undefined });
}

/** Starts a user's program. */
function startNode(code: string) {
  const entry = new URL("../node_modules/ferry-sandbox/dist/index.js", import.meta.url).href;
  return spawn(process.execPath, ["--input-type=module", "--eval", `import { Ferry, Session } from "${entry}"; ${code}`]);
}

test("a program that is missing, too old or no ferry is named", async () => {
  const hello = `{"jsonrpc":"2.0","id":1,"result":{"protocol":99,"version":"9"}}`;
  const cases: [Ferry, RegExp][] = [
    [new Ferry({ env: { PATH: "/absent" } }), /cannot start ferry.*ENOENT/],
    [new Ferry({ executable: "/etc/passwd" }), /cannot start \/etc\/passwd.*EACCES/],
    [await scripted("old", `echo 'unknown command "serve"' >&2; exit 2`), /too old.*code 2.*unknown command "serve"/s],
    [await scripted("newer", `read line; echo '${hello}'; exec cat >received`), /speaks protocol 99, but this package speaks 1/],
    [await scripted("other", "echo welcome; exec sleep 600"), /no JSON-RPC: "welcome"/],
  ];
  for (const [ferry, message] of cases) {
    await assert.rejects(ferry.run(["true"]), { kind: "no_ferry", message, hint: /Install/ });
    await ferry.close();
  }
  assert.equal(await readFile("received", "utf8").catch(() => ""), "");
});

test("a call can be aborted before the program has answered", async () => {
  await using ferry = await scripted("mute", "exec sleep 600");
  const controller = new AbortController();
  const call = ferry.list({ signal: controller.signal });
  controller.abort();
  await assert.rejects(call, { name: "AbortError" });
});

test("a program that dies fails its calls, and the next call starts another", async () => {
  await using ferry = await scripted("mortal", `echo $$ >../pid; exec ferry "$@"`);
  await using session = await ferry.open("survivor", { discard: true });
  const command = await session.spawn(["cat"]);
  await session.spawn(["cat"]); // nobody waits for this one, and its failure must not end Node
  process.kill(Number(await readFile("../pid", "utf8")), "SIGKILL");
  await assert.rejects(command.wait(), { kind: "ferry_ended", message: /SIGKILL/ });
  assert.equal((await session.exec(["echo", "alive"])).stdout.toString(), "alive\n");
});

test("close cancels the calls, whose edits come home", async () => {
  const ferry = new Ferry({ onNotice: () => undefined });
  const command = await ferry.spawn(sh("echo so far >closed.txt; echo ready; exec sleep 600"));
  await firstLine(command);
  await ferry.close();
  assert.equal(await readFile("closed.txt", "utf8"), "so far\n");
  await assert.rejects(command.wait(), { kind: "interrupted" });
});

test("each call sees the variables and the folder of its moment, and earlier calls go on", async () => {
  await using ferry = new Ferry({ onNotice: () => undefined });
  await using session = await Session.open("variables", { ferry, discard: true });
  await using earlier = await session.spawn(["cat"]);
  process.env.LATE = "set";
  assert.equal((await session.exec(sh("echo $LATE"), { env: { LATE: null } })).stdout.toString(), "set\n");
  await earlier.write("still there");
  await earlier.end();
  assert.equal((await earlier.wait()).stdout.toString(), "still there");

  const project = process.cwd();
  await mkdir("../elsewhere");
  process.chdir("../elsewhere");
  const planning = ferry.plan();
  process.chdir(project);
  assert.equal((await planning).dir, resolve("../elsewhere"));
});

test("an idle client lets Node exit, its session stays up, and notices cannot steer a terminal", async () => {
  const node = startNode(`
    const session = await Session.open("left");
    await session.exec(["true"], { input: process.stdin });
    await session.exec(["sh", "-c", "mkdir /tmp/out; ln -s /etc /tmp/out/$0", "\\x1b[2J"]);
    await session.copyOut("/tmp/out", "../out");`);
  const [stderr] = await Promise.all([text(node.stderr), once(node, "exit")]);
  assert.equal(node.exitCode, 0, stderr);
  assert.match(stderr, /^ferry: .*\[2J/m);
  assert.ok(!stderr.includes("\x1b"));
  await (await new Ferry().session("left")).down({ discard: true });
});

test("the edits of a run come home when its caller is killed", async () => {
  const script = "echo so far >orphan.txt; while :; do echo ready; sleep 0.05; done";
  const node = startNode(`await new Ferry().run(["sh", "-c", "${script}"], { onOutput: () => console.log("ready") });`);
  await once(node.stdout, "data");
  node.kill("SIGKILL");
  assert.equal(await eventually(() => readFile("orphan.txt", "utf8")), "so far\n");
});
