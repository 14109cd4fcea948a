/// <reference lib="esnext.disposable" preserve="true" />
/// <reference types="node" preserve="true" />

export type { Bytes } from "./coding.js";
export type { Command } from "./command.js";
export { AbortError, type ErrorKind, FerryError } from "./errors.js";
export { Ferry } from "./ferry.js";
export type {
  ApplyOptions,
  AttachOptions,
  AttemptsOptions,
  CallOptions,
  Chunk,
  DiffOptions,
  DisposalOptions,
  DropOptions,
  ExecOptions,
  ExecResult,
  FerryOptions,
  FileOptions,
  Flags,
  FolderOptions,
  Input,
  JobResult,
  LogsOptions,
  OpenOptions,
  OutputOptions,
  PlanOptions,
  PortOptions,
  PortsOptions,
  Progress,
  PullOptions,
  RunOptions,
  RunResult,
  Signal,
  StreamOptions,
  UndoOptions,
} from "./options.js";
export type { OpenPort } from "./port.js";
export type {
  Change,
  Commit,
  Copied,
  Exchange,
  File as ExtraFile,
  Job,
  Mount,
  Node as NodeInfo,
  Note,
  Output,
  Phase,
  Plan,
  Port,
  Pushed,
  Result,
  Session as SessionInfo,
  Size,
  Source,
  State,
  Sync,
  Usage,
  Withheld,
} from "./schema.js";
export { Session } from "./session.js";
