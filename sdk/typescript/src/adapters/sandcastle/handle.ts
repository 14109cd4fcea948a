import { StringDecoder } from "node:string_decoder";
import type { BindMountSandboxHandle, ExecResult, InteractiveExecOptions } from "@ai-hero/sandcastle";
import type { Chunk, Session } from "../../index.js";
import { endSession, type Settings, withHint } from "../common.js";
import { interact } from "./terminal.js";

type ExecOptions = NonNullable<Parameters<BindMountSandboxHandle["exec"]>[1]>;

// Of a command whose lines are streamed, sandcastle needs only the end.
const keptWhenStreamed = 256 << 10;
// A longer line is passed on in parts, so that a sandbox cannot fill this process's memory.
const longestLine = 32 << 20;

/**
 * A session that stands in for a mount. sandcastle expects the worktree and its branch to be up to date whenever a command has ended.
 * So each command has a push before it, and after it a pull, whose commits go on the worktree's branch.
 */
export class Handle implements BindMountSandboxHandle {
  readonly worktreePath: string;
  readonly sandboxId: string;
  readonly sandboxHomedir: string;
  readonly #session: Session;
  readonly #settings: Settings;
  readonly #closing = new AbortController();
  readonly #commands = new Set<Promise<unknown>>();
  #lastExchange: Promise<unknown> = Promise.resolve();

  constructor(session: Session, settings: Settings, home: string) {
    this.worktreePath = session.workdir;
    this.sandboxId = session.name;
    this.sandboxHomedir = home;
    this.#session = session;
    this.#settings = settings;
  }

  exec(command: string, { onLine, cwd, sudo, stdin }: ExecOptions = {}): Promise<ExecResult> {
    return this.#inStep(async (signal) => {
      const lines = onLine && new Lines(onLine);
      const { stdout, stderr, exitCode } = await this.#session.exec(["sh", "-c", command], {
        cwd,
        user: sudo ? "root" : undefined,
        input: stdin,
        onOutput: lines?.add,
        maxOutput: lines && keptWhenStreamed,
        signal,
      });
      lines?.flush();
      return { stdout: stdout.toString(), stderr: stderr.toString(), exitCode };
    });
  }

  interactiveExec(args: string[], options: InteractiveExecOptions): Promise<{ exitCode: number }> {
    return this.#inStep(async (signal) => ({ exitCode: await interact(this.#session, args, options, signal) }));
  }

  async copyFileIn(hostPath: string, sandboxPath: string): Promise<void> {
    await this.#session.copyIn(hostPath, sandboxPath);
  }

  async copyFileOut(sandboxPath: string, hostPath: string): Promise<void> {
    await this.#session.copyOut(sandboxPath, hostPath);
  }

  /** Stops what still runs, as after an abort or a timeout, and brings its work home before sandcastle looks at the worktree. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled(this.#commands);
    // What cannot land is held when the session ends, and is named then.
    await Promise.allSettled([this.#pull()]);
    await endSession(this.#session, this.#settings);
  }

  async #inStep<T>(run: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const command = (async () => {
      await this.#inTurn(() => this.#session.push());
      const result = await run(this.#closing.signal);
      await this.#pull();
      return result;
    })();
    this.#commands.add(command);
    try {
      return await command;
    } catch (error) {
      throw withHint(error);
    } finally {
      this.#commands.delete(command);
    }
  }

  #pull(): Promise<void> {
    return this.#inTurn(async () => {
      const { id, commits } = await this.#session.pull({ hold: false });
      const head = `refs/ferry/${id}/head`;
      if (!commits.some(({ repo, ref }) => repo === "" && ref === head)) {
        return;
      }
      try {
        await this.#settings.ferry.apply(id, { commits: true });
      } catch (error) {
        this.#settings.ferry.notice(`the command's edits are in the worktree, but its commits are only at ${head}`);
        throw error;
      }
    });
  }

  // Commands run side by side, but no push may come between a pull and its commits.
  #inTurn<T>(exchange: () => Promise<T>): Promise<T> {
    const next = this.#lastExchange.then(exchange, exchange);
    this.#lastExchange = next;
    return next;
  }
}

/** Cuts a command's stdout into lines. */
class Lines {
  readonly #decoder = new StringDecoder();
  #partial = "";

  constructor(private readonly onLine: (line: string) => void) {}

  readonly add = ({ stream, data }: Chunk): void => {
    if (stream !== "stdout") {
      return;
    }
    const [first = "", ...later] = this.#decoder.write(data).split("\n");
    this.#partial += first;
    for (const start of later) {
      this.onLine(this.#partial.replace(/\r$/, ""));
      this.#partial = start;
    }
    if (this.#partial.length > longestLine) {
      this.flush();
    }
  };

  flush(): void {
    if (this.#partial !== "") {
      this.onLine(this.#partial);
    }
    this.#partial = "";
  }
}
