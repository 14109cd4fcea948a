import { StringDecoder } from "node:string_decoder";
import type { ExecCommandArgs, SandboxExecResult } from "@openai/agents-core/sandbox";
import { elapsedSeconds, truncateOutput } from "@openai/agents-core/sandbox/internal";
import type { Command, ExecOptions, ExecResult, Session } from "../../index.js";
import { inShell } from "../common.js";

// Of the output between two looks, so many characters are kept at each end.
const kept = 512 << 10;
const ctrlC = "\u0003";

/** Text that the model has not seen yet. */
class Unread {
  #start = "";
  #end = "";
  #cut = 0;

  add(text: string): void {
    const room = kept - this.#start.length;
    const end = this.#end + text.slice(room);
    this.#start += text.slice(0, room);
    this.#cut += Math.max(0, end.length - kept);
    this.#end = end.slice(-kept);
  }

  toString(): string {
    return this.#start + (this.#cut > 0 ? `\n[ferry cut ${this.#cut} characters here]\n` : "") + this.#end;
  }
}

class Unreads {
  readonly both = new Unread();
  readonly stdout = new Unread();
  readonly stderr = new Unread();
}

/** A model's command. The model looks at it for a while, and may come back to it later with more input. */
export class Process {
  readonly #command: Command<ExecResult>;
  readonly #hasPty: boolean;
  readonly #ended: Promise<ExecResult>;
  #unread = new Unreads();

  private constructor(command: Command<ExecResult>, hasPty: boolean) {
    this.#command = command;
    this.#hasPty = hasPty;
    this.#ended = this.#collect();
  }

  /** The caller must look at it at once, since that is where its failure is reported. */
  static async start(session: Session, { cmd, shell, login = true, tty = false }: ExecCommandArgs, options: ExecOptions): Promise<Process> {
    const command = shell ? [shell, login ? "-lc" : "-c", cmd] : inShell(cmd);
    return new Process(await session.spawn(command, { ...options, pty: tty ? { rows: 24, cols: 80 } : undefined, maxOutput: 1 }), tty);
  }

  async #collect(): Promise<ExecResult> {
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    for await (const { stream, data } of this.#command) {
      const text = decoders[stream].write(data);
      this.#unread[stream].add(text);
      this.#unread.both.add(text);
    }
    return this.#command.wait();
  }

  /** Sends input, and does not wait for the command to read it. Without a pty, the SDK's Ctrl-C stands for the signal. */
  write(chars: string): void {
    if (!this.#hasPty && chars.includes(ctrlC)) {
      this.#command.kill("SIGINT");
    }
    const input = this.#hasPty ? chars : chars.replaceAll(ctrlC, "");
    if (input !== "") {
      void this.#command.write(input);
    }
  }

  /** Waits until the command ends or the time is up, and returns its new output. While it runs, there is no exit code. */
  async look(waitMs: number, maxOutputTokens?: number): Promise<SandboxExecResult> {
    const start = Date.now();
    let timer: NodeJS.Timeout | undefined;
    const timeUp = new Promise<undefined>((resolve) => {
      timer = setTimeout(resolve, Math.min(waitMs, 2 ** 31 - 1), undefined);
    });
    const ended = await Promise.race([this.#ended, timeUp]).finally(() => {
      clearTimeout(timer);
    });

    const { both, stdout, stderr } = this.#unread;
    this.#unread = new Unreads();
    const { text, originalTokenCount } = truncateOutput(both.toString(), maxOutputTokens);
    return {
      output: text,
      stdout: stdout.toString(),
      stderr: stderr.toString(),
      exitCode: ended?.exitCode,
      wallTimeSeconds: elapsedSeconds(start),
      originalTokenCount,
    };
  }
}
