// The driver for sdk/behaviours.toml, which says what each behaviour does and must see.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { inspect } from "node:util";

import { Ferry, type Phase, Session } from "ferry-sandbox";

import { eventually, failure, firstLine, sh } from "./helpers.js";

const notices: string[] = [];
await using ferry = new Ferry({ onNotice: (notice) => notices.push(notice) });
await using session = await Session.open("table", { ferry, discard: true });

const everyByte = Buffer.from(Array.from({ length: 256 }, (_, value) => value));

const atHome = (path: string) => readFile(path, "utf8");
const inside = async (path: string, where = session) => (await where.readFile(path)).toString();
const printed = async (script: string, where = session) => (await where.exec(sh(script))).stdout.toString();
const paths = (list: { path: string }[] = []) => list.map(({ path }) => path);
/** Counts the notices that have the text, and forgets them all. */
const countNotices = (text: string) => notices.splice(0).filter((notice) => notice.includes(text)).length;

const behaviours: Record<string, () => Promise<object>> = {
  async exec() {
    const { exitCode, stdout, stderr } = await session.exec(sh("cat notes.txt; echo err >&2; exit 3"));
    return { exit_code: exitCode, stdout: stdout.toString(), stderr: stderr.toString() };
  },

  async "exec-options"() {
    const { stdout } = await session.exec(sh("echo $GREETING; pwd"), { env: { GREETING: "a b=c" }, cwd: "/tmp" });
    return { stdout: stdout.toString() };
  },

  async "secrets-stay-home"() {
    const { exitCode } = await session.exec(["test", "-e", ".env"]);
    return { withheld: paths(session.info.withheld), exit_code: exitCode, notices: countNotices(".env") };
  },

  async "secrets-are-named"() {
    const counts = [];
    for (const call of [() => ferry.run(["true"]), () => ferry.attempts(2, ["true"]), () => ferry.open("table"), () => session.push()]) {
      await call();
      counts.push(countNotices(".env"));
    }
    await writeFile(".env.new", "TOKEN=also-made-up\n");
    await session.push();
    await session.push();
    return { notices: counts, new: countNotices(".env.new") };
  },

  async "missing-word"() {
    return { refused: (await failure(session.exec(["echo", undefined as unknown as string]))).kind === "usage" };
  },

  async attach() {
    const ended = [];
    for (const place of [session, ferry]) {
      const first = await place.spawn(sh(`read line; echo "got $line"`));
      await using again = await place.attach(await first.detach());
      await again.write("x\n");
      ended.push(await again.wait());
    }
    return { stdout: ended.map(({ stdout }) => stdout.toString()), exit_codes: ended.map(({ exitCode }) => exitCode) };
  },

  async input() {
    const input = Buffer.alloc(256 * 4096, everyByte);
    return { same: input.equals((await session.exec(["cat"], { input })).stdout), without_input: await printed("cat") };
  },

  async "streamed-output"() {
    await using command = await session.spawn(sh(`echo first; read line; echo "got $line"; echo err >&2; cat`));
    const first = await firstLine(command);
    await command.write("x\n");
    await command.end();
    const rest = { stdout: "", stderr: "" };
    for await (const { stream, data } of command) {
      rest[stream] += data.toString();
    }
    return { first, rest: rest.stdout, stderr: rest.stderr, exit_code: (await command.wait()).exitCode };
  },

  async "slow-reader"() {
    await using command = await session.spawn(["head", "-c", "33554432", "/dev/zero"], { maxOutput: 0 });
    let other: string | undefined;
    let bytes = 0;
    for await (const { data } of command) {
      other ??= await printed("echo other");
      bytes += data.length;
    }
    return { other, bytes };
  },

  async "output-cap"() {
    const { stdout, truncated } = await session.exec(sh("printf start; head -c 100000 /dev/zero; printf end"), { maxOutput: 1000 });
    const text = stdout.toString();
    return { start: text.slice(0, 5), end: text.slice(-3), cut: truncated, under_2000_bytes: stdout.length < 2000 };
  },

  async terminal() {
    const script = `stty size; while [ "$(stty size)" = "24 80" ]; do sleep 0.05; done; stty size`;
    await using command = await session.spawn(sh(script), { pty: { rows: 24, cols: 80 } });
    await firstLine(command);
    command.resize({ rows: 50, cols: 132 });
    const { stdout, exitCode } = await command.wait();
    return { output: stdout.toString(), exit_code: exitCode };
  },

  async signal() {
    await using command = await session.spawn(sh("trap 'echo caught; exit 7' USR1; echo ready; while :; do sleep 0.05; done"));
    await firstLine(command);
    command.kill("SIGUSR1");
    const { stdout, exitCode } = await command.wait();
    return { stdout: stdout.toString(), exit_code: exitCode };
  },

  async "time-limit"() {
    const { exitCode, timedOut } = await session.exec(["sleep", "600"], { timeoutMs: 100 });
    return { exit_code: exitCode, timed_out: timedOut };
  },

  async cancel() {
    const controller = new AbortController();
    const call = session.exec(sh("echo $$ >/tmp/part; mv /tmp/part /tmp/pid; exec sleep 600"), { signal: controller.signal });
    await eventually(() => session.readFile("/tmp/pid"));
    controller.abort();
    const cancelled = (await failure(call)).name === "AbortError";
    return { cancelled, stdout: await printed("while kill -0 $(cat /tmp/pid); do sleep 0.05; done 2>/dev/null; echo gone") };
  },

  async "many-at-once"() {
    const outputs = await Promise.all(Array.from({ length: 20 }, (_, n) => printed(`echo ${n}`)));
    return { right: outputs.filter((output, n) => output === `${n}\n`).length };
  },

  async user() {
    await using sudoer = await ferry.open("sudoer", { allowSudo: true, discard: true });
    const { stdout } = await sudoer.exec(["id", "-u"], { user: "root" });
    return { as_root: stdout.toString(), usual_is_root: await printed("id -u", sudoer) === "0\n" };
  },

  async files() {
    await session.writeFile("/tmp/new/bytes", everyByte);
    await session.writeFile("/tmp/empty", "");
    const same = everyByte.equals(await session.readFile("/tmp/new/bytes"));
    return { same, empty: await inside("/tmp/empty"), stdout: await printed("wc -c /tmp/new/bytes") };
  },

  async "file-streams"() {
    const chunks = Array.from({ length: 48 }, (_, n) => Buffer.alloc(65536, n));
    await session.writeFile("/tmp/large", chunks);
    const content = await buffer(session.readStream("/tmp/large"));
    return { bytes: content.length, same: content.equals(Buffer.concat(chunks)) };
  },

  async "failed-upload"() {
    await session.writeFile("/tmp/kept", "old");
    const own = new Error("the source broke");
    function* broken() {
      yield "new";
      throw own;
    }
    const thrown = await session.writeFile("/tmp/kept", broken()).catch((error: unknown) => error);
    return { own_error: thrown === own, content: await inside("/tmp/kept") };
  },

  async copy() {
    await printed("mkdir -p /tmp/out/.git; echo a >/tmp/out/a; echo b >/tmp/out/.git/config");
    const { skipped } = await session.copyOut("/tmp/out", "../copied");
    await session.copyIn("../copied", "/tmp/back");
    return { skipped: skipped.length, stdout: await printed("ls -A /tmp/back") };
  },

  async errors() {
    const errors = await Promise.all([
      failure(session.readFile("/tmp/absent")),
      failure(session.writeFile("/usr/denied", "")),
      failure(session.exec(["true"], { cwd: "/absent" })),
      failure(ferry.show("absent")),
      failure(ferry.open("table", { env: { OTHER: "1" } })),
    ]);
    return { kinds: errors.map(({ kind }) => kind), code: errors[4].exitCode, hint: errors[4].hint !== "" };
  },

  async port() {
    await session.writeFile("/tmp/site/index.html", "served");
    await using server = await session.spawn(["busybox", "httpd", "-f", "-p", "127.0.0.1:8080", "-h", "/tmp/site"]);
    await using open = await session.port(8080);
    const body = await eventually(async () => (await fetch(`http://${open.address}/`)).text());
    await open.close();
    const socket = connect(open.port, open.host);
    const closed = await once(socket, "connect").then(() => false, () => true);
    socket.destroy();
    return { body, closed };
  },

  async allow() {
    const site = process.env.SITE ?? "";
    const get = ["busybox", "wget", "-qO-", `http://${site}/`];
    const refused = (await session.exec(get)).exitCode !== 0;
    await session.allow([site]);
    const { stdout } = await session.exec(get);
    await session.revoke([site]);
    return { refused, stdout: stdout.toString() };
  },

  async "pull-and-push"() {
    await session.writeFile("pulled.txt", "inside");
    const { state, changes } = await session.pull();
    await writeFile("pushed.txt", "home");
    const pushed = paths((await session.push()).changes);
    return { state, pulled: paths(changes), at_home: await atHome("pulled.txt"), pushed, inside: await inside("pushed.txt") };
  },

  async conflict() {
    await session.writeFile("both.txt", "theirs\n");
    await writeFile("both.txt", "ours\n");
    const { kind, result } = await failure(session.pull());
    const saw = { kind, conflicts: paths(result?.conflicts), at_home: await atHome("both.txt") };
    await ferry.drop(result?.id ?? "absent");
    await rm("both.txt");
    await session.exec(["rm", "both.txt"]);
    return saw;
  },

  async reuse() {
    let reused;
    {
      await using second = await ferry.open("table", { discard: true });
      reused = second.reused;
    }
    return { first_reused: session.reused, second_reused: reused, stdout: await printed("echo alive") };
  },

  async fork() {
    await session.writeFile("forked.txt", "before");
    const [twin] = await session.fork(["twin"]);
    const copy = await inside("forked.txt", twin);
    await twin.writeFile("forked.txt", "after");
    await twin.down({ discard: true });
    return { name: twin.name, in_fork: copy, in_session: await inside("forked.txt") };
  },

  async "leaving-holds-work"() {
    const holding = await ferry.open("holding");
    {
      await using held = holding;
      await held.writeFile("held.txt", "work");
    }
    const told = countNotices(holding.id) === 1;
    const { kind } = await failure(holding.exec(["true"]));
    const { state } = await ferry.show("holding");
    const before = existsSync("held.txt");
    await ferry.apply("holding");
    return { kind, state, told, before_apply: before, at_home: await atHome("held.txt") };
  },

  async "discarded-elsewhere"() {
    await using first = await ferry.open("twice");
    await (await ferry.session("twice")).down({ discard: true });
    return { kind: (await failure(first.down())).kind };
  },

  async "stopped-with-a-conflict"() {
    async function leave() {
      await using command = await ferry.spawn(sh("echo theirs >clash.txt; echo ready; exec sleep 600"));
      await firstLine(command);
      await writeFile("clash.txt", "ours\n");
    }
    const { result } = await failure(leave());
    const saw = { state: result?.state, at_home: await atHome("clash.txt") };
    await ferry.drop(result?.id ?? "absent");
    await rm("clash.txt");
    return saw;
  },

  async discard() {
    let id, stdout;
    {
      await using dropping = await ferry.open("dropping", {
        discard: true,
        sources: [{ path: "../lib", name: "a/b" }],
        files: [{ dest: "tools/x", content: "extra" }],
      });
      id = dropping.id;
      stdout = await printed("cat /workspace/a/b/lib.txt /workspace/tools/x", dropping);
      await dropping.writeFile("dropped.txt", "");
    }
    return { stdout, kind: (await failure(ferry.show(id))).kind, at_home: existsSync("dropped.txt") };
  },

  async run() {
    const seen = new Set<Phase | undefined>();
    const { exitCode, stdout, state } = await ferry.run(sh("cat >ran.txt; echo out; exit 4"), {
      input: "in",
      onProgress: ({ phase }) => seen.add(phase),
    });
    const phases = [...seen].filter((phase) => phase === "preparing" || phase === "started" || phase === "ended");
    return { exit_code: exitCode, stdout: stdout.toString(), state, at_home: await atHome("ran.txt"), phases };
  },

  async "diff-apply-undo"() {
    const { id, state } = await ferry.run(sh("echo two >>notes.txt"), { hold: true });
    const contents = [await atHome("notes.txt")];
    const diff = await ferry.diff(id);
    const streamed = diff.equals(await buffer(ferry.diffStream(id)));
    await ferry.apply(id);
    contents.push(await atHome("notes.txt"));
    await ferry.undo(id);
    contents.push(await atHome("notes.txt"));
    return { state, in_diff: diff.includes("\n+two\n"), streamed, contents };
  },

  async attempts() {
    const attempts = await ferry.attempts(2, sh("echo $FERRY_ATTEMPT | tee attempt.txt"));
    await ferry.apply(attempts[1]?.id ?? "absent");
    const stdout = attempts.map((attempt) => attempt.stdout.toString());
    return { stdout, states: attempts.map(({ state }) => state), at_home: await atHome("attempt.txt") };
  },

  async "streamed-attempts"() {
    const bytes = [0, 0];
    await ferry.attempts(2, sh("head -c ${FERRY_ATTEMPT}500000 /dev/zero"), {
      maxOutput: 0,
      onOutput({ attempt = 0, data }) {
        bytes[attempt - 1] = (bytes[attempt - 1] ?? 0) + data.length;
      },
    });
    return { bytes };
  },

  async "streamed-set-up"() {
    let output = "";
    await using ready = await ferry.open("set-up", {
      discard: true,
      setup: "echo installing",
      onOutput({ data }) {
        output += data.toString();
      },
    });
    return { output };
  },
};

for (const name of process.argv.slice(2)) {
  const behaviour = behaviours[name] ?? (() => Promise.reject(new Error("the driver does not know it")));
  const report = await behaviour().then((saw) => ({ saw }), (error: unknown) => ({ failure: inspect(error) }));
  console.log(JSON.stringify({ name, ...report }));
}
