// What the three adapters share: how a session starts, runs a shell command and ends.
import { randomBytes } from "node:crypto";
import { hasKind } from "../errors.js";
import { Ferry, FerryError, type OpenOptions, type Result, type Session } from "../index.js";

/** The options of a session, and what an adapter adds to them. */
export interface AdapterOptions extends Omit<OpenOptions, "discard" | "signal"> {
  /** The ferry to use. The default is the one on PATH. */
  ferry?: Ferry;
  /** Gets the result of a session that has ended, which holds what was not pulled. The default names such work in a notice. */
  onClose?: (result: Result) => void | Promise<void>;
}

/** AdapterOptions, with their defaults filled in. */
export interface Settings {
  ferry: Ferry;
  onClose: (result: Result) => void | Promise<void>;
  session: OpenOptions;
}

// It starts no process until it is used.
const ferryOnPath = new Ferry();

/** `landing` returns the command that the user is told to land a held run with. */
export function settle(options: AdapterOptions, landing = (id: string) => `ferry apply ${id}`): Settings {
  const { ferry = ferryOnPath, onClose, ...session } = options;
  return { ferry, session, onClose: onClose ?? announce.bind(undefined, ferry, landing) };
}

export function newSessionName(prefix: string): string {
  return `${prefix}-${randomBytes(6).toString("hex")}`;
}

/** The command that runs a model's script. Models write for bash, so it is taken wherever the sandbox has it. */
export function inShell(script: string): string[] {
  return ["sh", "-c", `exec "$(command -v bash || echo sh)" -c "$1"`, "sh", script];
}

/** Runs a command of the adapter's own, and returns its output. Unlike a model's command, it must not fail. */
export async function mustRun(session: Session, command: string[], user?: string): Promise<string> {
  const { exitCode, stdout, stderr } = await session.exec(command, { user });
  if (exitCode !== 0) {
    throw new Error(`a command in the sandbox exited with code ${exitCode}: ${JSON.stringify(stderr.toString().slice(0, 1000).trim())}`);
  }
  return stdout.toString();
}

/** Returns the error with its hint in its message, for a framework that shows only that. */
export function withHint(error: unknown): unknown {
  return error instanceof FerryError && error.hint !== "" ? new Error(`${error.message}\n hint: ${error.hint}`, { cause: error }) : error;
}

/** Ends a session, so that its work is held. One that was discarded elsewhere has nothing left to end. */
export async function endSession(session: Session, settings: Settings): Promise<void> {
  let left: Result;
  try {
    left = await session.down();
  } catch (error) {
    if (hasKind(error, "no_session")) {
      return;
    }
    throw error;
  }
  await settings.onClose(left);
}

function announce(ferry: Ferry, landing: (id: string) => string, { id, state, leftOut }: Result): void {
  if (state === "held") {
    ferry.notice(`run ${id} holds the sandbox's edits; see them with \`ferry diff ${id}\`, land them with \`${landing(id)}\``);
  }
  if (leftOut.length > 0) {
    const named = leftOut.slice(0, 3).map(({ path, reason }) => `${path} (${reason})`);
    const more = leftOut.length > named.length ? `, and more that \`ferry show ${id}\` lists` : "";
    ferry.notice(`left out: ${named.join(", ")}${more}`);
  }
}
