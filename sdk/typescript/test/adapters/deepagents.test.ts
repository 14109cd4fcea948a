import assert from "node:assert/strict";
import { test } from "node:test";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { createDeepAgent } from "deepagents";
import { FerrySandbox } from "ferry-sandbox/deepagents";
import { assertNoSecret, assertNoSessionIsUp, newProject, notices, search, sh } from "./project.js";

test("a deep agent works on a copy without secrets, and what is not pulled is held", async () => {
  const dir = newProject();
  const backend = await FerrySandbox.create({ dir });
  const root = backend.session.workdir;
  const steps: [string, Record<string, unknown>, RegExp][] = [
    ["execute", { command: search }, /planted-visible/],
    ["execute", { command: "echo out; echo err >&2; [[ a = b ]]" }, /out\nerr\n.*exit code 1/s],
    ["read_file", { file_path: `${root}/.env` }, /not found/],
    ["ls", { path: root }, /notes\.txt/],
    ["edit_file", { file_path: `${root}/notes.txt`, old_string: "two", new_string: "three" }, /Success/],
    ["write_file", { file_path: `${root}/new/it's.txt`, content: "née\n" }, /Success/],
    ["write_file", { file_path: "/usr/nope.txt", content: "x" }, /permission_denied/],
    ["grep", { pattern: "three" }, /notes\.txt/],
    ["glob", { pattern: "**/*.txt" }, /new\/it's\.txt/],
    // deepagents moves a result that is too long for the model into a file.
    ["execute", { command: "seq 100000" }, /\/large_tool_results\/call-9/],
    ["read_file", { file_path: "/large_tool_results/call-9.txt", offset: 54320, limit: 1 }, /54321/],
  ];
  const model = fakeModel();
  steps.forEach(([name, args], i) => model.respondWithTools([{ name, args, id: `call-${i}` }]));
  model.respond(new AIMessage("done"));

  const { messages } = await createDeepAgent({ model, backend }).invoke({ messages: [{ role: "user", content: "go" }] });
  const answers = messages.filter((message) => message.type === "tool");
  assert.equal(answers.length, steps.length);
  steps.forEach(([, , want], i) => {
    assert.match(answers[i]?.text ?? "", want);
  });
  assertNoSecret(model.calls.map((call) => call.messages));

  await backend.session.pull();
  assert.equal(sh(dir, "cat notes.txt new/*"), "one\nthree\nnée\n");
  await backend.execute("echo late >late.txt");
  await backend.close();
  await backend.close();
  assertNoSessionIsUp(dir);
  assert.match(notices(), new RegExp(`withheld \\.env .*, api/\\.env [^]*ferry apply ${backend.session.id}`));
  assert.equal(sh(dir, `test ! -e late.txt; ferry apply ${backend.id}; cat late.txt`), "late\n");
});

test("files fail one by one, a time limit is told, and a reused session stays up", async () => {
  const options = { dir: newProject(), name: "kept", timeoutMs: 1000 };
  const backend = await FerrySandbox.create(options);
  const bytes = Uint8Array.from({ length: 256 }, (_, i) => i);
  const uploads = await backend.uploadFiles([["notes.txt/below", bytes], ["/tmp/bytes", bytes], ["/tmp", bytes]]);
  assert.deepEqual(uploads.map(({ error }) => error), ["invalid_path", null, "is_directory"]);
  const downloads = await backend.downloadFiles(["missing", "/tmp/bytes", "/tmp"]);
  assert.deepEqual(downloads.map(({ error }) => error), ["file_not_found", null, "is_directory"]);
  assert.deepEqual(downloads[1]?.content, Buffer.from(bytes));

  await (await FerrySandbox.create(options)).close();
  assert.match((await backend.execute("sleep 600")).output, /time limit/);
  await backend.close();
  assert.equal(backend.isRunning, false);
  await assert.rejects(backend.downloadFiles(["notes.txt"]), { kind: "no_session" });
});
