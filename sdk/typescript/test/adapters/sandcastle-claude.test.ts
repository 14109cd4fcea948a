import assert from "node:assert/strict";
import { test } from "node:test";
import { claudeCode, run } from "@ai-hero/sandcastle";
import { ferry } from "ferry-sandbox/sandcastle";
import { newProject, sh } from "./project.js";

// The Go test has a mock of the model's API, which takes only that key. On that prompt, it has the agent commit all that it can see.
const { MADE_UP_KEY: key = "", MOCK_PROMPT: prompt = "" } = process.env;

test("the real Claude Code commits with a key that it never sees, and its conversation is resumed", async () => {
  const cwd = newProject();
  sh(cwd, `mkdir .sandcastle; echo ANTHROPIC_API_KEY=${key} >.sandcastle/.env; echo logs >.sandcastle/.gitignore`);
  const options = { cwd, agent: claudeCode("claude-sonnet-4-5"), sandbox: ferry({ agent: "claude" }), prompt };
  const first = await run(options);
  assert.equal(first.commits.length, 1);
  assert.equal(sh(cwd, `grep -aq ANTHROPIC_API_KEY= dump; grep -ac ${key} dump || true`), "0\n");

  const { sessionId } = first.iterations[0] ?? {};
  assert.ok(sessionId);
  const second = await run({ ...options, prompt: "Thank you.", resumeSession: sessionId });
  assert.equal(second.iterations[0]?.sessionId, sessionId);
});
