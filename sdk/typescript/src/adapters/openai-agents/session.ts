import { posix } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Editor, ToolOutputImage } from "@openai/agents-core";
import {
  type ExecCommandArgs,
  type ExposedPortEndpoint,
  type ListDirectoryArgs,
  Manifest,
  type MaterializeEntryArgs,
  type ReadFileArgs,
  type SandboxDirectoryEntry,
  type SandboxExecResult,
  type SandboxSession,
  type SandboxSessionState,
  SandboxWorkspaceReadNotFoundError,
  type ViewImageArgs,
  WorkspacePathPolicy,
  type WriteStdinArgs,
} from "@openai/agents-core/sandbox";
import {
  formatExecResponse,
  imageOutputFromBytes,
  MAX_VIEW_IMAGE_BYTES,
  mergeManifestEntryDelta,
} from "@openai/agents-core/sandbox/internal";
import type { OpenPort, Session } from "../../index.js";
import { endSession, mustRun, type Settings } from "../common.js";
import { SessionEditor } from "./editor.js";
import { checkManifest, ephemeralFiles, place } from "./manifest.js";
import { Process } from "./process.js";

export interface FerrySessionState extends SandboxSessionState {
  sessionName: string;
  sessionId: string;
}

// It prints a letter for each entry's type, then its name and a NUL. It needs no program but the shell.
const listScript = `cd "$1" || exit
for name in * .[!.]* ..?*; do
  if [ -L "$name" ]; then type=o; elif [ -d "$name" ]; then type=d; elif [ -f "$name" ]; then type=f; elif [ -e "$name" ]; then type=o
  else continue; fi
  printf '%s%s\\0' "$type" "$name"
done`;

/** A ferry session, as the SDK's capabilities use it. */
export class FerrySandboxSession implements SandboxSession<FerrySessionState>, AsyncDisposable {
  readonly #settings: Settings;
  readonly #processes = new Map<number, Process>();
  readonly #ports = new Map<number, Promise<OpenPort>>();
  #lastProcess = 0;
  #isClosed = false;

  /** `session` is there for `pull`, `push`, `allow` and the like. */
  constructor(readonly session: Session, settings: Settings, public state: FerrySessionState) {
    this.#settings = settings;
  }

  #path(path: string | undefined, forWrite = false): string {
    return new WorkspacePathPolicy(this.state.manifest).resolve(path, { forWrite }).path;
  }

  supportsPty(): boolean {
    return true;
  }

  async exec(args: ExecCommandArgs): Promise<SandboxExecResult> {
    const options = { cwd: this.#path(args.workdir), user: args.runAs, env: this.state.environment };
    const process = await Process.start(this.session, args, options);
    const id = ++this.#lastProcess;
    this.#processes.set(id, process);
    return this.#look(id, process, args.yieldTimeMs ?? 10_000, args.maxOutputTokens);
  }

  async execCommand(args: ExecCommandArgs): Promise<string> {
    return formatExecResponse(await this.exec(args));
  }

  async writeStdin({ sessionId, chars = "", yieldTimeMs = 250, maxOutputTokens }: WriteStdinArgs): Promise<string> {
    const process = this.#processes.get(sessionId);
    if (process === undefined) {
      return formatExecResponse({ output: `No command is running with the session ID ${sessionId}.`, wallTimeSeconds: 0, exitCode: 1 });
    }
    process.write(chars);
    return formatExecResponse(await this.#look(sessionId, process, yieldTimeMs, maxOutputTokens));
  }

  async #look(id: number, process: Process, waitMs: number, maxOutputTokens?: number): Promise<SandboxExecResult> {
    const result = await process.look(waitMs, maxOutputTokens);
    if (result.exitCode === undefined) {
      return { ...result, sessionId: id };
    }
    this.#processes.delete(id);
    return result;
  }

  createEditor(runAs?: string): Editor {
    return new SessionEditor(this.session, (path) => this.#path(path, true), runAs);
  }

  async readFile({ path, runAs, maxBytes }: ReadFileArgs): Promise<Uint8Array> {
    if (maxBytes === undefined) {
      return this.session.readFile(this.#path(path), { user: runAs });
    }
    const parts: Buffer[] = [];
    let size = 0;
    for await (const part of this.session.readStream(this.#path(path), { user: runAs })) {
      parts.push(part);
      size += part.length;
      if (size >= maxBytes) {
        break;
      }
    }
    return Buffer.concat(parts, Math.min(size, maxBytes));
  }

  async viewImage({ path, runAs }: ViewImageArgs): Promise<ToolOutputImage> {
    return imageOutputFromBytes(path, await this.readFile({ path, runAs, maxBytes: MAX_VIEW_IMAGE_BYTES + 1 }));
  }

  pathExists(path: string, runAs?: string): Promise<boolean> {
    return this.#test("-e", path, runAs);
  }

  directoryExists(path: string, runAs?: string): Promise<boolean> {
    return this.#test("-d", path, runAs);
  }

  async #test(flag: string, path: string, user?: string): Promise<boolean> {
    return (await this.session.exec(["test", flag, this.#path(path)], { user })).exitCode === 0;
  }

  async listDir({ path, runAs }: ListDirectoryArgs): Promise<SandboxDirectoryEntry[]> {
    if (!await this.pathExists(path, runAs)) {
      throw new SandboxWorkspaceReadNotFoundError(`There is no folder ${path} in the sandbox.`);
    }
    const listing = await mustRun(this.session, ["sh", "-c", listScript, "sh", this.#path(path)], runAs);
    return listing.split("\0").slice(0, -1).map((item) => ({
      name: item.slice(1),
      path: posix.join(path, item.slice(1)),
      type: item.startsWith("d") ? "dir" : item.startsWith("f") ? "file" : "other",
    }));
  }

  /** Adds to a session that is up. It cannot gain a source, so a localDir is copied, and edits to the copy do not land. */
  async materializeEntry({ path, entry, runAs }: MaterializeEntryArgs): Promise<void> {
    const { root } = this.state.manifest;
    const relative = posix.relative(root, this.#path(path, true));
    // The SDK offers an entry at the root again for each run, and a copy would overwrite the edits in that source.
    const present = [...this.state.manifest.iterEntries()].find(({ logicalPath }) => logicalPath === relative)?.entry;
    if (entry.type === "local_dir" && isDeepStrictEqual(entry, present)) {
      return;
    }
    const added = new Manifest({ root, entries: { [relative]: entry } });
    checkManifest(added);
    for (const item of added.iterEntries()) {
      await place(this.session, this.state.manifest, item.absolutePath, item.entry, runAs);
    }
    this.state.manifest = mergeManifestEntryDelta(this.state.manifest, relative, entry);
  }

  /** Puts a port of the sandbox on this machine's loopback, until the session is closed. */
  async resolveExposedPort(port: number): Promise<ExposedPortEndpoint> {
    const opening = this.#ports.get(port) ?? this.session.port(port);
    this.#ports.set(port, opening);
    try {
      const open = await opening;
      return { host: open.host, port: open.port, tls: false };
    } catch (error) {
      this.#ports.delete(port);
      throw error;
    }
  }

  /** Ends the session and its commands. Edits that were not pulled are held. */
  async close(): Promise<void> {
    if (this.#isClosed) {
      return;
    }
    // None of these may keep the session from ending, which is also how one that has expired gives up its work.
    const ephemeral = ephemeralFiles(this.state.manifest);
    await Promise.allSettled([
      ...[...this.#ports.values()].map(async (port) => (await port).close()),
      ephemeral.length > 0 && this.session.exec(["rm", "-f", ...ephemeral]),
    ]);
    await endSession(this.session, this.#settings);
    this.#isClosed = true;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
