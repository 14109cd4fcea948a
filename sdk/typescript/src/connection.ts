// One `ferry serve`, and the JSON-RPC on its standard streams. See docs/reference/serve.md.

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { Socket } from "node:net";

import { decode, encode } from "./coding.js";
import { exitCodes, type Failure } from "./errors.js";
import { type Methods, type Notifications, protocol } from "./schema.js";

/** The methods that begin a call. */
export type Method = Exclude<keyof Methods, "write">;
export type Params<M extends keyof Methods> = Methods[M]["params"];
export type Answer<M extends keyof Methods> = Methods[M]["result"];
export type Reply<M extends keyof Methods> = { answer: Answer<M> } | { failure: Failure };

/** Gets the server's notifications about one call. */
export interface Listener {
  event(event: Notifications["event"]): void;
  output(output: Notifications["output"]): void;
}

interface Pending {
  settle(reply: Reply<keyof Methods>): void;
  listener?: Listener;
}

interface Message {
  id?: number;
  method?: string;
  params?: unknown;
  result?: unknown;
  error?: { message: string; data?: unknown };
}

/** How many characters of the server's stderr an error quotes. */
const quoted = 2000;

const installHint = "Install a current ferry on the PATH, or name one with the option `executable`.";

export class Connection {
  /** Resolves once the process has ended. */
  readonly ended: Promise<void>;

  readonly #executable: string;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #pending = new Map<number, Pending>();
  /** The lines that wait until the server has shown that it speaks the protocol, each with the call that it is about. */
  #backlog: { call: number; line: string }[] | undefined;
  #lastId = 0;
  #unfinishedLine = "";
  #stderr = "";
  #failure: Failure | undefined;
  #retired = false;

  constructor(executable: string, env: NodeJS.ProcessEnv) {
    this.#executable = executable;
    // In a process group of its own, a Ctrl-C does not reach it.
    this.#child = spawn(executable, ["serve"], { env, detached: true });
    this.#child.on("error", (error) => {
      this.#fail(unusable(`cannot start ${executable}: ${error.message}`));
    });
    // A broken pipe means that the process has ended, which "close" reports.
    this.#child.stdin.on("error", () => undefined);
    this.#child.stdout.setEncoding("utf8").on("data", (text: string) => {
      this.#read(text);
    });
    this.#child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(0, quoted);
    });
    this.ended = new Promise((resolve) => {
      this.#child.on("close", (code, signal) => {
        this.#fail(this.#describeEnd(signal ?? `code ${String(code)}`));
        resolve();
      });
    });
    void this.#greet();
  }

  /** Whether it takes new calls. */
  get open(): boolean {
    return !this.#failure && !this.#retired;
  }

  /** Sends a request, and returns its id. The promise never rejects. */
  request<M extends keyof Methods>(method: M, params: Params<M>, listener?: Listener): [id: number, reply: Promise<Reply<M>>] {
    const id = ++this.#lastId;
    if (this.#failure) {
      return [id, Promise.resolve({ failure: this.#failure })];
    }
    this.#send(id, { id, method, params: encode(params) });
    const reply = new Promise<Reply<M>>((settle) => this.#pending.set(id, { settle, listener }));
    this.#holdNode(true);
    return [id, reply];
  }

  notify<N extends keyof Notifications>(method: N, params: Notifications[N]): void {
    this.#send(params.call as number, { method, params: encode(params) });
  }

  cancel(call: number): void {
    if (!this.#backlog) {
      this.notify("cancel", { call });
      return;
    }
    this.#backlog = this.#backlog.filter((entry) => entry.call !== call);
    this.#settle(call, { failure: neverSent });
  }

  /** Lets the process end once its calls have been answered. */
  retire(): void {
    this.#retired = true;
    if (this.#pending.size === 0) {
      this.#child.stdin.end();
    }
  }

  /** Cancels every call, and waits for the process to end. */
  async close(): Promise<void> {
    this.#retired = true;
    if (this.#backlog) {
      this.#fail(neverSent);
    }
    this.#child.stdin.end();
    this.#holdNode(true);
    await this.ended;
  }

  async #greet(): Promise<void> {
    const [, greeting] = this.request("hello", {});
    this.#backlog = [];
    const reply = await greeting;
    if ("failure" in reply) {
      this.#fail(unusable(`${this.#executable} does not speak this package's protocol: ${reply.failure.message}`));
    } else if (reply.answer.protocol !== protocol) {
      const theirs = `${this.#executable} speaks protocol ${reply.answer.protocol}, but this package speaks ${protocol}`;
      this.#fail({ ...unusable(theirs), hint: "Install ferry and this package from the same release." });
    } else {
      this.#sendBacklog();
    }
  }

  #sendBacklog(): void {
    const backlog = this.#backlog ?? [];
    this.#backlog = undefined;
    for (const { line } of backlog) {
      this.#child.stdin.write(line);
    }
  }

  #send(call: number, message: Message): void {
    const line = JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n";
    if (this.#backlog) {
      this.#backlog.push({ call, line });
    } else if (this.#child.stdin.writable) {
      this.#child.stdin.write(line);
    }
  }

  #read(text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#unfinishedLine + (lines[0] ?? "");
    this.#unfinishedLine = lines.pop() ?? "";
    for (const line of lines) {
      const message = parse(line);
      if (!message) {
        this.#fail(unusable(`${this.#executable} printed what is no JSON-RPC: ${JSON.stringify(line.slice(0, 200))}`));
        return;
      }
      this.#receive(message);
    }
  }

  #receive({ id, method, params, result, error }: Message): void {
    if (method === "event") {
      const event = decode(params) as Notifications["event"];
      this.#pending.get(event.call as number)?.listener?.event(event);
    } else if (method === "output") {
      const output = decode(params) as Notifications["output"];
      this.#pending.get(output.call as number)?.listener?.output(output);
    } else if (id !== undefined) {
      this.#settle(id, error ? { failure: toFailure(error) } : { answer: decode(result) as Answer<keyof Methods> });
    }
  }

  #settle(id: number, reply: Reply<keyof Methods>): void {
    this.#pending.get(id)?.settle(reply);
    if (!this.#pending.delete(id) || this.#pending.size > 0 || this.#child.stdin.writableEnded) {
      return;
    }
    this.#holdNode(false);
    if (this.#retired) {
      this.#child.stdin.end();
    }
  }

  /** Ends every call with the first failure, and tells the process to end. */
  #fail(failure: Failure): void {
    this.#failure ??= failure;
    for (const id of this.#pending.keys()) {
      this.#settle(id, { failure: this.#failure });
    }
    if (this.#child.pid !== undefined) {
      this.#child.kill();
    }
  }

  #describeEnd(how: string): Failure {
    const said = this.#stderr.trim() && `:\n${this.#stderr.trim()}`;
    if (this.#backlog) {
      return unusable(`${this.#executable} is too old or cannot run, since \`serve\` ended at once with ${how}${said}`);
    }
    return {
      kind: "ferry_ended",
      code: exitCodes.transfer,
      message: `${this.#executable} ended with ${how} before it had answered${said}`,
      hint: "Sessions and runs keep their work, and `ferry ls` shows them. The next call starts ferry again.",
    };
  }

  /** Says whether the process keeps Node from exiting. */
  #holdNode(hold: boolean): void {
    const pipes = [this.#child.stdin, this.#child.stdout, this.#child.stderr].filter((pipe) => pipe instanceof Socket);
    for (const handle of [this.#child, ...pipes]) {
      handle[hold ? "ref" : "unref"]();
    }
  }
}

export const neverSent: Failure = {
  kind: "interrupted",
  code: exitCodes.transfer,
  message: "the call was cancelled before it began",
  hint: "",
};

function unusable(message: string): Failure {
  return { kind: "no_ferry", code: exitCodes.usage, message, hint: installHint };
}

function parse(line: string): Message | undefined {
  try {
    const message: unknown = JSON.parse(line);
    return typeof message === "object" && message !== null && "jsonrpc" in message ? (message as Message) : undefined;
  } catch {
    return undefined;
  }
}

/** An error without data is JSON-RPC's own, as for a method that an older ferry lacks. */
function toFailure({ message, data }: NonNullable<Message["error"]>): Failure {
  return data ? (decode(data) as Failure) : { kind: "usage", code: exitCodes.usage, message, hint: installHint };
}
