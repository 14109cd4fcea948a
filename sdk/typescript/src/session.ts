import type { Client } from "./client.js";
import { type Command, complete, launch, streamContent } from "./command.js";
import type { Answer } from "./connection.js";
import { hasKind, usageError } from "./errors.js";
import { Ferry } from "./ferry.js";
import {
  type AttachOptions,
  type CallOptions,
  type DisposalOptions,
  type ExecOptions,
  type ExecResult,
  type FileOptions,
  type Input,
  inSeconds,
  type JobResult,
  type LogsOptions,
  type OpenOptions,
  type PortOptions,
  type PullOptions,
  type Signal,
  signalName,
  toJobResult,
} from "./options.js";
import { type OpenPort, openPort } from "./port.js";
import type { Copied, Job, OnSession, Pushed, Result, Session as SessionInfo } from "./schema.js";

/** Where a session's calls go, and what disposing of it does. */
interface Origin extends DisposalOptions {
  ferry: Ferry;
  client: Client;
  dir: string;
  /** Says that this program has started the session. */
  owned: boolean;
}

let sharedFerry: Ferry | undefined;

/**
 * A sandbox that stays for many commands, with a copy of the checkout in it. Edits move only by `pull` and `push`.
 *
 * A path inside is absolute, starts with "~/", or counts from `workdir`.
 */
export class Session implements AsyncDisposable {
  /** Starts a session, or reuses the one of that name. Without the option `ferry`, it uses the program on the PATH. */
  static async open(name: string, { ferry, ...options }: OpenOptions & { ferry?: Ferry } = {}): Promise<Session> {
    sharedFerry ??= new Ferry();
    return await (ferry ?? sharedFerry).open(name, options);
  }

  /** The client that it belongs to, for `diff`, `apply` and the like. */
  readonly ferry: Ferry;
  /** What was known of it when it was opened, such as the secrets that stayed home. */
  readonly info: SessionInfo;
  readonly name: string;
  /** The id of the run that stands for the session, and that holds what is left at its end. */
  readonly id: string;
  /** The folder in the sandbox where commands start. */
  readonly workdir: string;
  /** Says that it was up already. */
  readonly reused: boolean;

  readonly #origin: Origin;
  readonly #client: Client;
  readonly #target: OnSession;
  #isDown = false;
  /** The record of a session that was discarded, of which ferry then knows nothing. */
  #discarded: Result | undefined;

  /** Sessions come from `Session.open` and from the methods of `Ferry`. */
  constructor(info: SessionInfo, origin: Origin) {
    this.ferry = origin.ferry;
    this.info = info;
    this.name = info.name;
    this.id = info.id;
    this.workdir = info.workdir;
    this.reused = info.reused;
    this.#origin = origin;
    this.#client = origin.client;
    this.#target = { dir: origin.dir, session: { id: info.id, name: info.name } };
  }

  /** Runs a command, beside any others. A command that fails is no error. */
  async exec(command: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    return toExecResult(await complete(this.#client, "session.exec", this.#describe(command, options)));
  }

  /** Is like `exec`, but returns once the command has started. */
  async spawn(command: readonly string[], options: ExecOptions = {}): Promise<Command<ExecResult>> {
    return await launch(this.#client, "session.exec", this.#describe(command, options), toExecResult);
  }

  /** Starts a command that outlives this program, and returns its id for `logs`, `attach` and `kill`. */
  async detach(command: readonly string[], options: Omit<ExecOptions, "input" | "onOutput"> = {}): Promise<string> {
    const { exit } = await complete(this.#client, "session.exec", { ...this.#describe(command, options), detach: true });
    return exit.id;
  }

  /** Connects to a command that was detached. */
  async attach(job: string, { pty, ...options }: AttachOptions = {}): Promise<Command<ExecResult>> {
    return await launch(this.#client, "session.attach", { ...options, ...this.#target, job, terminal: pty }, toExecResult);
  }

  /** Returns a detached command's output so far, or with `follow`, to its end. */
  async logs(job: string, options: LogsOptions = {}): Promise<JobResult> {
    return toJobResult(await complete(this.#client, "session.logs", { ...options, ...this.#target, job }));
  }

  /** Lists the commands that run, and the latest that have ended. */
  async jobs(options: CallOptions = {}): Promise<Job[]> {
    return (await this.#client.call("session.jobs", { ...options, ...this.#target })).jobs;
  }

  /** Signals a command's process group. The default is SIGTERM, and SIGKILL five seconds later. */
  async kill(job: string, signal?: Signal): Promise<void> {
    await this.#client.send("session.kill", { ...this.#target, job, signal: signal && signalName(signal) }).answer();
  }

  /** Returns a file of up to 256 MiB. */
  async readFile(path: string, options: FileOptions = {}): Promise<Buffer> {
    return (await this.#client.call("session.read", { ...options, ...this.#target, path })).content;
  }

  /** Reads a file of any size, as fast as the loop takes it. */
  readStream(path: string, options: FileOptions = {}): AsyncGenerator<Buffer, void> {
    return streamContent(this.#client, "session.read", { ...options, ...this.#target, path });
  }

  /** Writes a file, whole or not at all, with any folders above it. If a stream fails, the call rejects with its error. */
  async writeFile(path: string, content: Input, options: FileOptions = {}): Promise<void> {
    // Without content, the server would make the file empty.
    if ((content as Input | undefined) === undefined) {
      throw usageError(`the content for ${path} is undefined`);
    }
    await this.#client.call("session.write", { ...options, ...this.#target, path }, { input: content });
  }

  /** Copies a file or folder into the session, as `cp -r` does. A folder's secrets and `.git` stay home. */
  async copyIn(source: string, dest: string, options: FileOptions = {}): Promise<Copied> {
    return await this.#client.call("session.copy_in", { ...options, ...this.#target, source, dest });
  }

  /** Copies a file or folder out, as `cp -r` does. Unlike `pull`, it overwrites files and cannot be undone. */
  async copyOut(source: string, dest: string, options: FileOptions = {}): Promise<Copied> {
    return await this.#client.call("session.copy_out", { ...options, ...this.#target, source, dest });
  }

  /** Opens a port of the sandbox on this machine's loopback. */
  async port(port: number, options: PortOptions = {}): Promise<OpenPort> {
    return await openPort(this.#client, { ...options, ...this.#target, port });
  }

  /** Lets the session reach more. A rule is as in the option `net`. */
  async allow(rules: readonly string[], options: CallOptions = {}): Promise<Result> {
    return await this.ferry.allow(this.id, rules, { ...options, dir: this.#origin.dir });
  }

  /** Closes what the rules name, and ends the connections to it. */
  async revoke(rules: readonly string[], options: CallOptions = {}): Promise<Result> {
    return await this.ferry.revoke(this.id, rules, { ...options, dir: this.#origin.dir });
  }

  /** Lands the session's edits, merged with those made here. After a conflict they are held, as the error's `result`. */
  async pull(options: PullOptions = {}): Promise<Result> {
    return await this.#client.call("session.pull", { ...options, ...this.#target });
  }

  /** Takes the edits made here into the session. After a conflict nothing is written, and the error's `pushed` lists the paths. */
  async push(options: CallOptions = {}): Promise<Pushed> {
    return await this.#client.call("session.push", { ...options, ...this.#target });
  }

  /** Starts a session for each name, with a copy of this one's files as they are now. */
  async fork<const Names extends readonly string[]>(
    names: Names,
    { discard, ...options }: CallOptions & DisposalOptions = {},
  ): Promise<{ -readonly [N in keyof Names]: Session }> {
    const { sessions } = await this.#client.call("session.fork", { ...options, ...this.#target, names });
    return sessions.map((info) => new Session(info, { ...this.#origin, owned: true, discard })) as { [N in keyof Names]: Session };
  }

  /** Ends the session, whoever has started it. Calling it again is harmless. */
  async down({ discard = this.#origin.discard, ...options }: CallOptions & DisposalOptions = {}): Promise<Result> {
    const result = this.#discarded ?? await this.#client.call("session.down", { ...options, ...this.#target, discard });
    this.#isDown = true;
    if (discard) {
      this.#discarded = result;
    }
    return result;
  }

  /** Ends a session that was started for this object. One that was up already stays so. */
  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#origin.owned || this.#isDown) {
      return;
    }
    try {
      const { id, state } = await this.down();
      if (state === "held" && !this.#origin.discard) {
        this.ferry.notice(`session ${this.name} has left work that was not pulled; \`ferry apply ${id}\` lands it`);
      }
    } catch (error) {
      // One that was discarded elsewhere has nothing left to end.
      if (!hasKind(error, "no_session")) {
        throw error;
      }
    }
  }

  #describe(command: readonly string[], { pty, ...options }: ExecOptions) {
    return { ...inSeconds(options), ...this.#target, command, terminal: pty };
  }
}

function toExecResult(answer: Answer<"session.exec">): ExecResult {
  return toJobResult(answer) as ExecResult;
}
