import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { type AgentProvider, createSandbox, run } from "@ai-hero/sandcastle";
import { ferry, type FerryProviderOptions } from "ferry-sandbox/sandcastle";
import { assertNoSecret, assertNoSessionIsUp, newProject, notices, search, sh } from "./project.js";

/** An agent that runs its prompt as a script, and says what that prints. */
const script: AgentProvider = {
  name: "script",
  env: {},
  captureSessions: false,
  buildPrintCommand: ({ prompt }) => ({ command: "sh -e", stdin: prompt }),
  parseStreamLine: (text) => [{ type: "text", text }],
};

function newCastle(): string {
  const dir = newProject();
  sh(dir, `mkdir .sandcastle deps "odd [a], {b}"; printf '%s\\n' .env .sandcastle/logs .sandcastle/worktrees /deps/ 'odd*' >.gitignore
    git add .gitignore; git commit -qm ignore
    touch "odd [a], {b}/file"; echo lib >deps/lib; echo TOKEN=planted-copied >deps/.env
    printf '%s\\n' OTHER_TOKEN=planted-offered API_KEY=planted-key MODE=planted-shown >.sandcastle/.env`);
  return dir;
}

test("on a temporary branch, commits are merged, and no secret goes in with the worktree, its copies or the variables", async () => {
  const cwd = newCastle();
  sh(cwd, "git checkout -qb other; echo other >other.txt; git add other.txt; git commit -qm other; git checkout -q main");
  const result = await run({
    cwd,
    agent: script,
    sandbox: ferry({ key: ["API_KEY@api.example.com"], env: { MODE: null } }),
    branchStrategy: { type: "merge-to-head" },
    copyToWorktree: [".env", "deps", "odd [a], {b}"],
    hooks: { sandbox: { onSandboxReady: [{ command: "touch /tmp/a" }, { command: "touch /tmp/b" }] } },
    prompt: `${search}
      test -n "$API_KEY"; test -e /tmp/a; test -e /tmp/b; test -e odd*/file
      cp deps/lib new.txt; git add new.txt; git commit -qm work; git merge -q --no-edit other`,
  });
  assertNoSecret(result.stdout, "planted-shown");
  assert.match(notices(), /OTHER_TOKEN stays at home/);
  assert.equal(result.commits.length, 3);
  assert.equal(sh(cwd, "cat new.txt other.txt api/.env; git status -s"), "lib\nother\nTOKEN=planted-committed\n");
  assert.equal(sh(cwd, "git branch"), "* main\n  other\n");
  assertNoSessionIsUp(cwd);
});

test("in the checkout itself, commits and edits land beside the user's own, also when the agent fails", async () => {
  const cwd = newCastle();
  sh(cwd, "echo mine >>notes.txt");
  const prompt = `${search}; echo a >a; git add a; git commit -qm a; echo b >b`;
  const result = await run({ cwd, agent: script, sandbox: ferry(), prompt });
  assertNoSecret(result.stdout);
  assert.deepEqual(result.commits, [{ sha: sh(cwd, "git rev-parse HEAD").trim() }]);
  await assert.rejects(run({ cwd, agent: script, sandbox: ferry(), prompt: "echo c >c; echo oops >&2; exit 7" }), /code 7:\noops/);
  assert.equal(sh(cwd, "git status -s"), " M notes.txt\n?? b\n?? c\n");
});

test("an agent that is aborted as it streams leaves its work in the worktree", async () => {
  const cwd = newCastle();
  const abort = new AbortController();
  const agent: AgentProvider = {
    ...script,
    parseStreamLine() {
      abort.abort(new Error("enough"));
      return [];
    },
  };
  const prompt = "echo a >a; git add a; git commit -qm half; echo b >b; echo ready; sleep 600";
  const branchStrategy = { type: "branch", branch: "half" } as const;
  await assert.rejects(run({ cwd, agent, sandbox: ferry(), prompt, branchStrategy, signal: abort.signal }), /enough/);
  assert.equal(sh(cwd, "git log -1 --format=%s half; cat .sandcastle/worktrees/half/b"), "half\nb\n");
  assertNoSessionIsUp(cwd);
});

test("a sandbox that stays follows its worktree both ways, and holds what cannot land", async () => {
  const cwd = newCastle();
  const sandbox = await createSandbox({ cwd, branch: "long", sandbox: ferry() });
  await sandbox.run({ agent: script, prompt: "echo a >a; git add a; git commit -qm a" });
  sh(sandbox.worktreePath, "echo b >b; git add b; git commit -qm b");
  const second = await sandbox.run({ agent: script, prompt: "cat b >c; git add -A; git commit -qm c" });
  assert.equal(second.commits.length, 1);
  assert.equal(sh(cwd, "git log -3 --format=%s --name-only long"), "c\n\nc\nb\n\nb\na\n\na\n");
  await assert.rejects(sandbox.exec("id", { sudo: true }), /as root\n hint: /);

  await assert.rejects(sandbox.exec("echo protected >.envrc; git commit -q --amend -m amended"), /rewritten/);
  assert.equal(sh(cwd, `git log -1 --format=%s ${/only at (.*)/.exec(notices())?.[1] ?? ""}`), "amended\n");
  await sandbox.close();
  assert.equal(sh(cwd, `${/land them with `(.*)`$/.exec(notices())?.[1] ?? "false"}; cat .envrc`), "protected\n");
  assert.throws(() => ferry({ hold: true } as FerryProviderOptions), /does not take "hold"/);
});

test("an interactive agent has the caller's terminal, and its program then exits", () => {
  const cwd = newCastle();
  const program = fileURLToPath(new URL("interactive.js", import.meta.url));
  sh(cwd, `mkfifo "$PWD.keys"; exec 3<>"$PWD.keys"; echo ahoy >&3; script -qec "stty rows 30 cols 100; node '${program}'" /dev/null <&3`);
  assert.equal(sh(cwd, "cat typed"), "30 100\nahoy\n");
});
