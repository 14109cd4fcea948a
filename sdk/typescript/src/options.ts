// What the methods take and return, where that differs from the protocol's own types.

import type { Bytes } from "./coding.js";
import type { Answer, Method, Params } from "./connection.js";
import { usageError } from "./errors.js";
import type * as schema from "./schema.js";

/** All of a command's input or a file's content. A stream is closed when the call ends. */
export type Input = Bytes | Iterable<Bytes> | AsyncIterable<Bytes>;

/** The next bytes of a command's output. They may end in the middle of a line, or of a character. */
export type Chunk = Omit<schema.Chunk, "call">;

/** News of a call that is under way. */
export type Progress = Omit<schema.Event, "call">;

export type Signal = `SIG${schema.SignalName}`;

export interface FerryOptions {
  /** The ferry program. The default is `ferry` on the PATH. */
  executable?: string;
  /** The folder that calls act in. The default is the current one. */
  dir?: string;
  /** ferry's own variables, which have its settings and the agents' keys. The default is `process.env`. */
  env?: NodeJS.ProcessEnv;
  /** Gets each line that ferry has for the user, in the place of `console.warn`. Escape it before it reaches a terminal. */
  onNotice?: (notice: string) => void;
}

export interface CallOptions {
  /** Cancels the call, which then rejects with an `AbortError`. A command that it has started is stopped first. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}

export interface FolderOptions extends CallOptions {
  /** The folder to act in, from which relative paths on this machine count. The default is the client's. */
  dir?: string;
}

export interface OutputOptions {
  /** Gets the output as it is written. While its promise is pending, this command is held back, and no other. */
  onOutput?: (chunk: Chunk) => void | Promise<void>;
  /** How many bytes of each stream the result has, 16 MiB by default. Of longer output, it has the start and the end. */
  maxOutput?: number;
  /** Adds stderr to stdout, in the order in which the two were written. */
  mergeStderr?: boolean;
}

export interface StreamOptions extends OutputOptions {
  /** Without it the input is empty, but that of `spawn` stays open for `write`. */
  input?: Input;
  /** Gives the command a pty of that size. All its output is then stdout. */
  pty?: schema.Size;
}

/** The flags of `ferry run` and `ferry session up`, in camel case. One that is left out comes from the variables and the config. */
export interface Flags extends Omit<schema.Options, "timeout" | "idle"> {
  /** Stops each command after so many milliseconds. 0 is no limit. */
  timeoutMs?: number;
  /** Ends a session that has been unused for so many milliseconds, and holds its work. The default is an hour. */
  idleMs?: number;
}

export interface PlanOptions extends Omit<Flags, "idleMs">, FolderOptions {}
export interface AttemptsOptions extends PlanOptions, OutputOptions {}
export interface RunOptions extends PlanOptions, StreamOptions {}

export interface DisposalOptions {
  /** Drops the work that was not pulled when the session ends. By default that work is held, as a run with the session's name. */
  discard?: boolean;
}

/** The output is that of the set-up. */
export interface OpenOptions extends Omit<Flags, "name" | "detach" | "check" | "branch">, FolderOptions, OutputOptions, DisposalOptions {}

/** Those parameters of a method that its caller may choose freely. */
type Choices<M extends Method, K extends keyof Params<M>> = Pick<Params<M>, K> & CallOptions;

export interface ExecOptions extends Choices<"session.exec", "cwd" | "env" | "user">, StreamOptions {
  /** Stops the command after so many milliseconds. The default is the session's, and 0 is no limit. */
  timeoutMs?: number;
}

export type AttachOptions = Omit<StreamOptions, "mergeStderr"> & CallOptions;
export type FileOptions = Choices<"session.read", "user">;
export type PullOptions = Choices<"session.pull", "hold">;
export type PortOptions = Choices<"session.port", "local">;
export type LogsOptions = Choices<"logs", "follow"> & OutputOptions;
export type DiffOptions = Omit<schema.DiffParams, "run" | "stream"> & CallOptions;
export type ApplyOptions = Omit<schema.ApplyParams, "run"> & CallOptions;
export type UndoOptions = Omit<schema.UndoParams, "run"> & CallOptions;
export type DropOptions = Omit<schema.DropParams, "run"> & CallOptions;
export type PortsOptions = Omit<schema.PortsParams, "run"> & CallOptions;

/** A run's record, with its command's output. */
export interface RunResult extends schema.Result, schema.Output {}

/** How a command in a session stands, with its output so far. */
export interface JobResult extends schema.Exit, schema.Output {}

/** How a command in a session has ended, with its output. */
export interface ExecResult extends JobResult {
  /** It is 128+N after signal N, and 124 after the time limit. */
  exitCode: number;
}

export function toRunResult({ result, output }: Answer<"run">): RunResult {
  return { ...result, ...output };
}

export function toJobResult({ exit, output }: Answer<"session.exec">): JobResult {
  return { ...exit, ...output };
}

/** Sorts a method's options into the flags and the rest. */
export function splitFlags(all: RunOptions & Pick<Flags, "idleMs">) {
  const { signal, onProgress, dir, input, pty, onOutput, maxOutput, mergeStderr, ...flags } = all;
  return { signal, onProgress, dir, input, terminal: pty, onOutput, maxOutput, mergeStderr, options: inSeconds(flags) };
}

/** The protocol counts seconds. Its names are refused, since a caller would mean milliseconds. */
export function inSeconds<T extends Pick<Flags, "timeoutMs" | "idleMs">>({ timeoutMs, idleMs, ...rest }: T) {
  const mistaken = ["timeout", "idle"].find((name) => name in rest);
  if (mistaken) {
    throw usageError(`there is no option ${mistaken}, but ${mistaken}Ms takes milliseconds`);
  }
  return { ...rest, timeout: seconds(timeoutMs), idle: seconds(idleMs) };
}

function seconds(milliseconds: number | undefined): number | undefined {
  return milliseconds === undefined ? undefined : milliseconds / 1000;
}

export function signalName(signal: Signal): schema.SignalName {
  const name = /^SIG(HUP|INT|QUIT|TERM|USR1|USR2|KILL)$/.exec(signal)?.[1];
  if (!name) {
    throw usageError(`${signal} is none of SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 and SIGKILL`);
  }
  return name as schema.SignalName;
}
