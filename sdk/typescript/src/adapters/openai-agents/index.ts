// A sandbox client for the OpenAI Agents SDK.
import {
  type Manifest,
  normalizeSandboxClientCreateArgs,
  type SandboxClient,
  type SandboxClientCreateArgs,
  type SandboxClientResumeOptions,
  SandboxLifecycleError,
} from "@openai/agents-core/sandbox";
import { deserializeManifest, serializeManifest, serializeManifestRecord } from "@openai/agents-core/sandbox/internal";
import { type AdapterOptions, endSession, newSessionName, settle } from "../common.js";
import { checkManifest, furnish, sourcesOf, unsupported } from "./manifest.js";
import { FerrySandboxSession, type FerrySessionState } from "./session.js";

export { FerrySandboxSession, type FerrySessionState };

/** The manifest says what the sandbox has, so no checkout is sent. `dir` only chooses the project whose config counts. */
export type FerryClientOptions = Omit<AdapterOptions, "noWorkspace">;

const prefix = "openai-agents";

/** Gives each sandbox agent a ferry session. Each `localDir` of its manifest travels as a source, and its edits are held at the end. */
export class FerrySandboxClient implements SandboxClient<FerryClientOptions, FerrySessionState> {
  readonly backendId = "ferry";
  readonly #options: FerryClientOptions;

  /** The `options` of a run's `sandbox` replace those that are given here, one by one. */
  constructor(options: FerryClientOptions = {}) {
    this.#options = options;
  }

  async create(
    args?: SandboxClientCreateArgs<FerryClientOptions> | Manifest,
    manifestOptions?: FerryClientOptions,
  ): Promise<FerrySandboxSession> {
    const { manifest, options, snapshot } = normalizeSandboxClientCreateArgs(args, manifestOptions);
    if (snapshot !== undefined && snapshot.type !== "noop") {
      throw unsupported("a snapshot", "it holds a session's edits when that ends, and `ferry apply` lands them");
    }
    checkManifest(manifest);

    const settings = settle({ ...this.#options, ...options });
    const environment = await manifest.resolveEnvironment();
    const session = await settings.ferry.open(newSessionName(prefix), {
      ...settings.session,
      noWorkspace: true,
      sources: [...settings.session.sources ?? [], ...await sourcesOf(manifest)],
      env: { ...settings.session.env, ...environment },
    });
    try {
      await furnish(session, manifest);
    } catch (error) {
      await endSession(session, settings);
      throw error;
    }
    return new FerrySandboxSession(session, settings, { manifest, environment, sessionName: session.name, sessionId: session.id });
  }

  /** A session that the runner closes is gone, so only one that waits for an approval is written into a run's state. */
  canPersistOwnedSessionState(): boolean {
    return false;
  }

  serializeSessionState({ manifest, sessionName, sessionId }: FerrySessionState): Promise<Record<string, unknown>> {
    return Promise.resolve({ manifest: serializeManifestRecord(serializeManifest(manifest)), sessionName, sessionId });
  }

  async deserializeSessionState(stored: Record<string, unknown>): Promise<FerrySessionState> {
    const { sessionName, sessionId } = stored;
    // A stored state must not lead a model into one of the user's other sessions.
    if (typeof sessionName !== "string" || typeof sessionId !== "string" || !sessionName.startsWith(`${prefix}-`)) {
      throw new SandboxLifecycleError("This state does not name a session that FerrySandboxClient has started.");
    }
    const manifest = deserializeManifest(stored.manifest as Record<string, unknown> | undefined);
    return { manifest, environment: await manifest.resolveEnvironment(), sessionName, sessionId };
  }

  /** Goes on in a session that is still up, also from another process. */
  async resume(state: FerrySessionState, options?: SandboxClientResumeOptions<FerryClientOptions>): Promise<FerrySandboxSession> {
    const settings = settle({ ...this.#options, ...options?.clientOptions });
    const session = await settings.ferry.session(state.sessionName);
    if (session.id !== state.sessionId) {
      throw new SandboxLifecycleError(`The session ${state.sessionName} is not the one that this state was saved from.`);
    }
    return new FerrySandboxSession(session, settings, state);
  }
}
