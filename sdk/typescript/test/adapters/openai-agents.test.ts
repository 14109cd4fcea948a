import assert from "node:assert/strict";
import { test } from "node:test";
import { type ApplyPatchOperation, run, RunState, setTracingDisabled, tool } from "@openai/agents";
import {
  dir,
  file,
  filesystem,
  gitRepo,
  localDir,
  localFile,
  Manifest,
  type ManifestInit,
  SandboxAgent,
  shell,
  skills,
} from "@openai/agents/sandbox";
import { assistantMessage, functionCall, ScriptedModel, type ScriptedModelResponse } from "@openai/agents/testing";
import type { Result } from "ferry-sandbox";
import { FerrySandboxClient } from "ferry-sandbox/openai-agents";
import { z } from "zod";
import { assertNoSecret, assertNoSessionIsUp, newProject, search, sh } from "./project.js";

setTracingDisabled(true);

/** A tool that the model calls and its arguments, or a patch, and then what the answer must be. */
type Step = [string, Record<string, unknown>, RegExp] | [ApplyPatchOperation, RegExp];

function scripted(steps: Step[]): ScriptedModel {
  const calls = steps.map((step, i): ScriptedModelResponse => step.length === 3
    ? [functionCall(step[0], step[1], { callId: `call-${i}` })]
    : [{ type: "apply_patch_call", callId: `call-${i}`, status: "completed", operation: step[0] }]);
  return new ScriptedModel([...calls, [assistantMessage("done")]]);
}

function assertAnswers(model: ScriptedModel, steps: Step[]): void {
  const input = model.lastCall?.request.input;
  const items = Array.isArray(input) ? input : [];
  const answers = items.filter(({ type }) => type === "function_call_result" || type === "apply_patch_call_output");
  assert.equal(answers.length, steps.length);
  steps.forEach((step, i) => {
    assert.match(JSON.stringify(answers[i]), step.length === 3 ? step[2] : step[1]);
  });
}

/** A manifest may name only what lies in the current folder. */
function enterNewProject(): string {
  const project = newProject();
  process.chdir(project);
  return project;
}

function newClient(): { client: FerrySandboxClient; results: Result[] } {
  const results: Result[] = [];
  return { client: new FerrySandboxClient({ onClose: (result) => void results.push(result) }), results };
}

/** Prints the files that a run has kept beside its sources. */
function keptFiles(project: string, result: Result | undefined): string {
  return sh(project, `tar xOf "$FERRY_HOME/runs/${result?.id ?? ""}/attachment-kept"`);
}

test("a sandbox agent works on a manifest without secrets, and its edits are held", async () => {
  const project = enterNewProject();
  sh(project, `mkdir -p .skills/tidy; echo planted-skill >.skills/tidy/SKILL.md; echo TOKEN=planted-lazy >.skills/tidy/.env
    echo .skills >.gitignore; echo 'echo one' >run.sh; chmod +x run.sh; printf '\\211PNG\\r\\n\\032\\n' >dot.png`);
  const manifest = new Manifest({
    entries: {
      "code/app": localDir({ src: "." }),
      task: dir({ children: { "todo.md": file({ content: "tidy up\n", permissions: 0o600 }), notes: localFile({ src: "notes.txt" }) } }),
      pass: file({ content: "not to be kept\n", ephemeral: true }),
    },
    environment: { GREETING: () => "ahoy" },
  });
  const wait = { yield_time_ms: 100_000 };
  const steps: Step[] = [
    ["load_skill", { skill_name: "tidy" }, /loaded/],
    ["exec_command", { cmd: search, workdir: "code/app", ...wait }, /planted-skill/],
    ["exec_command", { cmd: "cat task/*; stat -c %a task/todo.md; echo $GREETING; exit 3", ...wait }, /code 3.*two\\ntidy up\\n600\\nahoy/],
    ["exec_command", { cmd: "test -t 0 && read x && echo got-$x", tty: true, yield_time_ms: 0 }, /running with session ID 3/],
    ["write_stdin", { session_id: 3, chars: "line\n", ...wait }, /code 0.*got-line/],
    ["exec_command", { cmd: "sleep 600", yield_time_ms: 0 }, /session ID 4/],
    ["write_stdin", { session_id: 4, chars: "\u0003", ...wait }, /code 130/],
    ["exec_command", { cmd: "seq 400000", max_output_tokens: 100, ...wait }, /1\\n2\\n.*truncated.*400000/],
    [{ type: "update_file", path: "code/app/run.sh", moveTo: "code/app/bin/run.sh", diff: "@@\n-echo one\n+echo two" }, /completed/],
    [{ type: "update_file", path: "code/app/dot.png", diff: "@@\n+more" }, /not UTF-8/],
    [{ type: "create_file", path: "code/app/README", diff: "+lost" }, /since it exists/],
    [{ type: "create_file", path: "report.md", diff: "+all tidy" }, /completed/],
    [{ type: "delete_file", path: "code/app/notes.txt" }, /completed/],
    ["view_image", { path: "code/app/dot.png" }, /image\/png/],
    ["exec_command", { cmd: "sleep 600", yield_time_ms: 0 }, /running/],
  ];
  const model = scripted(steps);
  const lazyFrom = { source: localDir({ src: ".skills" }), index: [{ name: "tidy", description: "Tidies." }] };
  const capabilities = [shell(), filesystem(), skills({ lazyFrom })];
  const { client, results } = newClient();

  const agent = new SandboxAgent({ name: "coder", model, capabilities, defaultManifest: manifest });
  await run(agent, "go", { sandbox: { client }, maxTurns: 20 });
  assertAnswers(model, steps);
  assertNoSecret(model.calls.map((call) => call.request.input), "planted-skill");
  assertNoSessionIsUp(project);
  assert.equal(results[0]?.state, "held");
  assert.equal(sh(project, `test -e notes.txt; ferry apply ${results[0].id}; test ! -e notes.txt; test ! -e run.sh; bin/run.sh`), "two\n");
  assert.match(keptFiles(project, results[0]), /all tidy/);
  assert.doesNotMatch(keptFiles(project, results[0]), /not to be kept/);
});

test("a run that waits for approval goes on in its session from a stored state, and files are kept with no localDir", async () => {
  const project = enterNewProject();
  const ask = tool({ name: "ask", description: "Asks.", parameters: z.object({}), needsApproval: true, execute: () => "granted" });
  const steps: Step[] = [
    ["exec_command", { cmd: "echo before >report.md", yield_time_ms: 100_000 }, /code 0/],
    ["ask", {}, /granted/],
    ["exec_command", { cmd: "cat report.md", yield_time_ms: 100_000 }, /before/],
  ];
  const model = scripted(steps);
  const agent = new SandboxAgent({ name: "asker", model, capabilities: [shell()], tools: [ask] });
  const stored = (await run(agent, "go", { sandbox: { client: new FerrySandboxClient() } })).state.toString();
  const { client, results } = newClient();
  const resume = async (text: string) => {
    const state = await RunState.fromString(agent, text);
    state.getInterruptions().forEach((item) => {
      state.approve(item);
    });
    return run(agent, state, { sandbox: { client } });
  };

  await assert.rejects(resume(stored.replaceAll(`"sessionName":"`, `"sessionName":"dev-`)), /does not name a session that/);
  await resume(stored);
  assertAnswers(model, steps);
  assertNoSessionIsUp(project);
  assert.equal(keptFiles(project, results[0]), "before\n");
});

test("a session of the caller's own outlives a run, lists folders, opens ports and pulls", async () => {
  const project = enterNewProject();
  const manifest = new Manifest({ root: "/workspace/app", entries: { ".": localDir({ src: project }) } });
  await using session = await newClient().client.create(manifest);
  await session.exec({ cmd: "echo edited >README", yieldTimeMs: 100_000 });
  const steps: Step[] = [["exec_command", { cmd: "echo new >.new; ln -s api link", yield_time_ms: 100_000 }, /code 0/]];
  const model = scripted(steps);
  await run(new SandboxAgent({ name: "guest", model, capabilities: [shell()] }), "go", { sandbox: { session } });
  assertAnswers(model, steps);

  const types = Object.fromEntries((await session.listDir({ path: "." })).map(({ path, type }) => [path, type]));
  assert.deepEqual([types[".git"], types[".new"], types.link, types[".env"]], ["dir", "file", "other", undefined]);
  await assert.rejects(session.readFile({ path: ".env" }), { code: "ENOENT" });
  await assert.rejects(session.readFile({ path: "/etc/passwd" }), /escapes the workspace/);
  assert.equal(Buffer.from(await session.readFile({ path: "notes.txt", maxBytes: 2 })).toString(), "on");

  // httpd goes into the background once it listens.
  assert.equal((await session.exec({ cmd: "busybox httpd -p 127.0.0.1:8123", yieldTimeMs: 100_000 })).exitCode, 0);
  const { host, port } = await session.resolveExposedPort(8123);
  assert.equal(await (await fetch(`http://${host}:${port}/notes.txt`)).text(), "one\ntwo\n");

  await session.session.pull();
  assert.equal(sh(project, "cat .new README"), "new\nedited\n");
  await session.close();
  assertNoSessionIsUp(project);
});

test("what ferry cannot do is refused, and leaves no session", async () => {
  const project = enterNewProject();
  const { client } = newClient();
  const refusals: [ManifestInit, RegExp][] = [
    [{ entries: { app: gitRepo({ repo: `file://${project}` }) } }, /gitRepo at \/workspace\/app.*localDir/],
    [{ entries: { in: dir({ children: { app: { type: "mount", source: project } } }) } }, /mount at \/workspace\/in\/app/],
    [{ entries: { data: { type: "s3_mount", bucket: "b" } } }, /mount at/],
    [{ entries: { ".": localDir({ src: "." }) } }, /root such as/],
    [{ entries: { up: localDir({ src: ".." }) } }, /extraPathGrants/],
    [{ entries: { a: file({ content: "", group: { name: "staff" } }) } }, /group of/],
    [{ root: "/srv" }, /root \/srv/],
    [{ groups: [{ name: "staff" }] }, /groups/],
    [{ users: [{ name: "nobody-here" }] }, /nobody-here/],
    [{ extraPathGrants: [{ path: "/mnt/app", hostPath: project }] }, /grant that shows \/mnt\/app/],
  ];
  for (const [manifest, want] of refusals) {
    await assert.rejects(client.create({ manifest }), want);
  }
  await assert.rejects(client.create({ snapshot: { type: "local" } }), /snapshot/);
  assertNoSessionIsUp(project);
});
