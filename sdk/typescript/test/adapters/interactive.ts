// A program that sandcastle.test.ts runs on a terminal. Its agent writes down the terminal's size and a line of input.
import { claudeCode, interactive } from "@ai-hero/sandcastle";
import { ferry } from "ferry-sandbox/sandcastle";

const agent = { ...claudeCode("none"), buildInteractiveArgs: () => ["sh", "-ec", "stty size >typed; read line; echo $line >>typed"] };
await interactive({ agent, sandbox: ferry() });
