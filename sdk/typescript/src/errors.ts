import type * as schema from "./schema.js";

/**
 * What went wrong, in a word that keeps its meaning. A later ferry may add kinds.
 *
 * Two are this package's own: `no_ferry` says that the program is missing or too old, and `ferry_ended` that it ended during the call.
 */
export type ErrorKind = schema.ErrorKind | "no_ferry" | "ferry_ended";

/** An error as the server describes it. */
export type Failure = Omit<schema.Failure, "kind"> & { kind: ErrorKind };

const nodeCodes: Partial<Record<ErrorKind, string>> = {
  not_found: "ENOENT",
  no_folder: "ENOENT",
  is_folder: "EISDIR",
  not_folder: "ENOTDIR",
  permission: "EACCES",
  no_space: "ENOSPC",
  too_large: "EFBIG",
  name_taken: "EEXIST",
};

/** The exit codes of the ferry command for the errors that this package finds itself. */
export const exitCodes = { usage: 2, transfer: 82 } as const;

/** Says what happened, and what is safe. A command that fails is no error. */
export class FerryError extends Error {
  override readonly name: string = "FerryError";
  /** Tells errors apart. The message and the hint are for people, and their wording may change. */
  readonly kind: ErrorKind;
  /** Node's code for the same error, such as `ENOENT`, if it has one. */
  readonly code: string | undefined;
  /** The code that the ferry command would exit with. */
  readonly exitCode: number;
  /** Says what to do next. */
  readonly hint: string;
  /** The run's record, if the call got that far. After a conflict, its edits are held. */
  readonly result: schema.Result | undefined;
  /** What the command or the set-up had written. */
  readonly output: schema.Output | undefined;
  /** The conflicts of a push. */
  readonly pushed: schema.Pushed | undefined;

  constructor(failure: Failure, options?: ErrorOptions) {
    super(failure.message, options);
    this.kind = failure.kind;
    this.code = nodeCodes[failure.kind];
    this.exitCode = failure.code;
    this.hint = failure.hint;
    this.result = failure.result;
    this.output = failure.output;
    this.pushed = failure.pushed;
  }
}

/** The error of a call whose signal was aborted. As in Node's own, `cause` is the signal's reason. */
export class AbortError extends FerryError {
  override readonly name = "AbortError";
  override readonly code = "ABORT_ERR";
}

export function hasKind(error: unknown, kind: ErrorKind): boolean {
  return error instanceof FerryError && error.kind === kind;
}

export function usageError(message: string): FerryError {
  return new FerryError({ kind: "usage", code: exitCodes.usage, message, hint: "" });
}
