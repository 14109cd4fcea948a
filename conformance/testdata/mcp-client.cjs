// Drives `ferry mcp` with the TypeScript SDK, which checks each answer against its tool's schema.
// The argument names the package: "sdk" is version 1, and "client" is version 2.
const fs = require("node:fs");

const v1 = process.argv[2] === "sdk";
const { Client } = require(v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = require(v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: "ferry", args: ["mcp"], env: process.env }));
  console.log(client.getServerVersion().name, "offers", (await client.listTools()).tools.length, "tools");

  let progress = false;
  const options = { timeout: 120_000, onprogress: () => (progress = true) };
  const attempt = (name, args) => client.callTool({ name, arguments: args }, ...(v1 ? [undefined, options] : [options]));
  const call = async (name, args) => {
    const result = await attempt(name, args);
    if (result.isError) throw new Error(`${name}: ${result.content[0].text}`);
    return result.structuredContent;
  };
  const file = () => fs.readFileSync("file", "utf8").trim();

  const held = await call("run", { command: ["sh", "-c", "echo new >file"], hold: true, wait_seconds: 120 });
  console.log("progress:", progress);
  console.log(held.state, held.exit_code, JSON.stringify(held.changes), file());
  const run = { run: held.id };
  console.log((await call("diff", run)).text.trim().split("\n").pop());
  console.log((await call("apply", run)).state, file());
  console.log((await call("undo", run)).state, file());

  const session = { session: "dev" };
  await call("session_up", session);
  const ended = await call("session_exec", { ...session, command: ["sh", "-c", "touch made; printf 'in a session'"] });
  console.log(ended.exit_code, ended.output);
  const pulled = await call("session_pull", session);
  console.log(pulled.state, JSON.stringify(pulled.changes));
  console.log((await call("session_down", session)).state);

  console.log("refused:", (await attempt("run", { command: ["true"], net: ["public"] })).isError);
  await client.close();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
