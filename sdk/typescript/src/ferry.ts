import { Client } from "./client.js";
import { type Command, complete, launch, streamContent } from "./command.js";
import {
  type ApplyOptions,
  type AttachOptions,
  type AttemptsOptions,
  type DiffOptions,
  type DropOptions,
  type FerryOptions,
  type FolderOptions,
  type LogsOptions,
  type OpenOptions,
  type PlanOptions,
  type PortsOptions,
  type RunOptions,
  type RunResult,
  splitFlags,
  toRunResult,
  type UndoOptions,
} from "./options.js";
import type { Exchange, Node, Output, Plan, Port, Result, Session as SessionInfo } from "./schema.js";
import { Session } from "./session.js";

/**
 * A client of the ferry program, which it starts on first use. Its calls run side by side, and while none is
 * under way it does not keep Node from exiting.
 *
 * Where a method takes a run, that is an id, a name or "last". A call rejects with a `FerryError`.
 */
export class Ferry implements AsyncDisposable {
  readonly #client: Client;

  constructor(options: FerryOptions = {}) {
    this.#client = new Client(options);
  }

  /** Runs a command on a copy of the checkout, and lands its edits. If it is cancelled, the edits so far still come home. */
  async run(command: readonly string[], options: RunOptions = {}): Promise<RunResult> {
    return toRunResult(await complete(this.#client, "run", { ...splitFlags(options), command }));
  }

  /** Is like `run`, but returns once the command has started. */
  async spawn(command: readonly string[], options: RunOptions = {}): Promise<Command<RunResult>> {
    return await launch(this.#client, "run", { ...splitFlags(options), command }, toRunResult);
  }

  /** Runs a command several times side by side, and holds each result. An attempt that fails has its own `error`. */
  async attempts(count: number, command: readonly string[], options: AttemptsOptions = {}): Promise<RunResult[]> {
    const { attempts } = await complete(this.#client, "attempts", { ...splitFlags(options), count, command });
    return attempts.map(toRunResult);
  }

  /** Says what a run would send, and where. */
  async plan(command: readonly string[] = [], options: PlanOptions = {}): Promise<Plan> {
    return await complete(this.#client, "plan", { ...splitFlags(options), command });
  }

  /** Starts a session, or reuses the one of that name if it has the same settings. */
  async open(name: string, { discard, ...options }: OpenOptions = {}): Promise<Session> {
    const dir = this.#client.resolve(options.dir);
    const { session } = await complete(this.#client, "session.open", { ...splitFlags(options), dir, name });
    return new Session(session, { ferry: this, client: this.#client, dir, owned: !session.reused, discard });
  }

  /** Finds a session that is up. Disposing of it leaves it so. */
  async session(name: string, options: FolderOptions = {}): Promise<Session> {
    return this.#borrow(await this.#client.call("session.find", { ...options, name }), options);
  }

  /** Lists the sessions, newest first. Disposing of one leaves it up. */
  async sessions(options: FolderOptions = {}): Promise<Session[]> {
    const { sessions } = await this.#client.call("session.list", options);
    return sessions.map((info) => this.#borrow(info, options));
  }

  /** Returns the sandbox of a live run, for commands and files beside its own command. */
  async enter(run: string, options: FolderOptions = {}): Promise<Session> {
    return this.#borrow(await this.#client.call("session.enter", { ...options, run }), options);
  }

  /** Waits for a detached run, and lands its edits. Cancelling leaves it running. */
  async wait(run: string, options: FolderOptions = {}): Promise<Result> {
    return await this.#client.call("wait", { ...options, run });
  }

  /** Connects to a detached run, and lands its edits when it ends. */
  async attach(run: string, { pty, ...options }: AttachOptions & FolderOptions = {}): Promise<Command<RunResult>> {
    return await launch(this.#client, "attach", { ...options, run, terminal: pty }, toRunResult);
  }

  /** Stops a run's command, and brings its edits so far home. */
  async stop(run: string, options: FolderOptions = {}): Promise<Result> {
    return await this.#client.call("stop", { ...options, run });
  }

  /** Returns a run's record. */
  async show(run: string, options: FolderOptions = {}): Promise<Result> {
    return await this.#client.call("show", { ...options, run });
  }

  /** Lists the runs, newest first. */
  async list(options: FolderOptions = {}): Promise<Result[]> {
    return (await this.#client.call("list", options)).runs;
  }

  /** Returns a run's output so far, or with `follow`, to its end. */
  async logs(run: string, options: LogsOptions & FolderOptions = {}): Promise<Output> {
    return (await complete(this.#client, "logs", { ...options, run })).output;
  }

  /** Returns a run's edits, as a patch that `git apply` takes. */
  async diff(run: string, options: DiffOptions = {}): Promise<Buffer> {
    return (await this.#client.call("diff", { ...options, run })).content;
  }

  /** Is like `diff`, for a patch of any size. */
  diffStream(run: string, options: DiffOptions = {}): AsyncGenerator<Buffer, void> {
    return streamContent(this.#client, "diff", { ...options, run });
  }

  /** Lands a result that is held or was undone, whole or not at all. */
  async apply(run: string, options: ApplyOptions = {}): Promise<Result> {
    return await this.#client.call("apply", { ...options, run });
  }

  /** Takes back what a run has landed, and keeps the edits made since. */
  async undo(run: string, options: UndoOptions = {}): Promise<Result> {
    return await this.#client.call("undo", { ...options, run });
  }

  /** Discards a run and its result. It touches no file of the checkout. */
  async drop(run: string, options: DropOptions = {}): Promise<Result> {
    return await this.#client.call("drop", { ...options, run });
  }

  /** Lets a live run reach more. A rule is as in the option `net`. */
  async allow(run: string, rules: readonly string[], options: FolderOptions = {}): Promise<Result> {
    return await this.#client.call("allow", { ...options, run, rules });
  }

  /** Closes what the rules name, and ends the connections to it. */
  async revoke(run: string, rules: readonly string[], options: FolderOptions = {}): Promise<Result> {
    return await this.#client.call("revoke", { ...options, run, rules });
  }

  /** Changes the ports of a live run, and lists them all. */
  async ports(run: string, options: PortsOptions = {}): Promise<Port[]> {
    return (await this.#client.call("ports", { ...options, run })).ports;
  }

  /** Lists what a run has asked the network for, oldest first. */
  async traffic(run: string, options: FolderOptions = {}): Promise<Exchange[]> {
    return (await this.#client.call("traffic", { ...options, run })).exchanges;
  }

  /** Asks each of your machines how it is. */
  async nodes(options: FolderOptions = {}): Promise<Node[]> {
    return (await this.#client.call("nodes", options)).nodes;
  }

  /** Tells the user a line in the way of ferry's own notices. */
  notice(line: string): void {
    this.#client.onNotice(line);
  }

  /** Cancels the calls that are under way, and waits for the program to end. Sessions stay up, and a later call starts it again. */
  async close(): Promise<void> {
    await this.#client.close();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  #borrow(info: SessionInfo, { dir }: FolderOptions): Session {
    return new Session(info, { ferry: this, client: this.#client, dir: this.#client.resolve(dir), owned: false });
  }
}
