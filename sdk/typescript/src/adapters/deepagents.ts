// A sandbox back end for deepagents. Its base class builds the file tools on commands, uploads and downloads.
import {
  BaseSandbox,
  type DeleteResult,
  type ExecuteResponse,
  type FileDownloadResponse,
  type FileOperationError,
  type FileUploadResponse,
  type GlobResult,
  type GrepResult,
  type LsResult,
  type ReadResult,
} from "deepagents";
import { type ErrorKind, FerryError, type Session } from "../index.js";
import { type AdapterOptions, endSession, inShell, newSessionName, type Settings, settle } from "./common.js";

export interface FerrySandboxOptions extends AdapterOptions {
  /** Names the session, so that one which is up with the same settings is reused. Closing leaves a reused one up. */
  name?: string;
}

// deepagents puts long tool results and old messages in these folders at the root, which a sandbox's user cannot write.
const offloaded = /^\/(large_tool_results|conversation_history)(\/|$)/;

function inside(path: string): string {
  return offloaded.test(path) ? `/tmp${path}` : path;
}

const fileErrors: Partial<Record<ErrorKind, FileOperationError>> = {
  not_found: "file_not_found",
  permission: "permission_denied",
  is_folder: "is_directory",
  not_folder: "invalid_path",
  usage: "invalid_path",
};

/** Returns deepagents' name for a fault of one path. Any other error, such as a lost node, is thrown again. */
function fileError(error: unknown): FileOperationError {
  const name = error instanceof FerryError ? fileErrors[error.kind] : undefined;
  if (name === undefined) {
    throw error;
  }
  return name;
}

/** A ferry session on a copy of the checkout, as the `backend` of `createDeepAgent`. */
export class FerrySandbox extends BaseSandbox implements AsyncDisposable {
  /** The session's name, which the `ferry` command takes too. */
  readonly id: string;
  /** The session, for `pull`, `push`, `port` and the like. */
  readonly session: Session;
  readonly #settings: Settings;
  #isRunning = true;

  private constructor(session: Session, settings: Settings) {
    super();
    this.id = session.name;
    this.session = session;
    this.#settings = settings;
  }

  /** Opens a session on the checkout that holds `dir`, which defaults to the current folder. */
  static async create({ name = newSessionName("deepagents"), ...options }: FerrySandboxOptions = {}): Promise<FerrySandbox> {
    const settings = settle(options);
    return new FerrySandbox(await settings.ferry.open(name, settings.session), settings);
  }

  /** False once it has been closed. */
  get isRunning(): boolean {
    return this.#isRunning;
  }

  async execute(command: string): Promise<ExecuteResponse> {
    const { stdout, exitCode, truncated, timedOut } = await this.session.exec(inShell(command), { mergeStderr: true });
    return { output: stdout.toString() + (timedOut ? "\n[ferry stopped the command at its time limit]" : ""), exitCode, truncated };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<FileUploadResponse[]> {
    const responses: FileUploadResponse[] = [];
    for (const [path, content] of files) {
      const error = await this.session.writeFile(inside(path), content).then(() => null, fileError);
      responses.push({ path, error });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<FileDownloadResponse[]> {
    const responses: FileDownloadResponse[] = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await this.session.readFile(inside(path)), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: fileError(error) });
      }
    }
    return responses;
  }

  override ls(path: string): Promise<LsResult> {
    return super.ls(inside(path));
  }

  override read(path: string, offset?: number, limit?: number): Promise<ReadResult> {
    return super.read(inside(path), offset, limit);
  }

  override delete(path: string): Promise<DeleteResult> {
    return super.delete(inside(path));
  }

  override grep(pattern: string, path?: string, glob?: string | null, maxCount?: number | null): Promise<GrepResult> {
    return super.grep(pattern, this.#searched(path), glob, maxCount);
  }

  override glob(pattern: string, path?: string): Promise<GlobResult> {
    return super.glob(pattern, this.#searched(path));
  }

  // The tools search "/" when the model names no folder. That would read the whole system, and all that is lent.
  #searched(path = "/"): string {
    return path === "/" ? this.session.workdir : inside(path);
  }

  /** Ends the session, unless it was reused. Edits that were not pulled are held. */
  async close(): Promise<void> {
    if (this.#isRunning && !this.session.reused) {
      await endSession(this.session, this.#settings);
    }
    this.#isRunning = false;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
