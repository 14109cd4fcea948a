// A sandbox provider for sandcastle.
//
// sandcastle knows two kinds. To an "isolated" one it sends a bundle of all history, which no secret rule would see. So this is
// a "bind-mount" one, which is told the worktree's path and is sent nothing. It mounts nothing either: see Handle.
import { type BindMountCreateOptions, type BindMountSandboxProvider, createBindMountSandboxProvider } from "@ai-hero/sandcastle";
import { type AdapterOptions, endSession, mustRun, newSessionName, settle, withHint } from "../common.js";
import { Handle } from "./handle.js";
import { chooseVariables } from "./variables.js";
import { copiedPaths, localBranches } from "./worktree.js";

// sandcastle decides what is sent, where commands start and where their work goes.
const decidedBySandcastle = ["dir", "noWorkspace", "ref", "from", "history", "workdir", "hold", "strict"] as const;

export type FerryProviderOptions = Omit<AdapterOptions, (typeof decidedBySandcastle)[number]>;

/** Returns the `sandbox` for sandcastle's `run`, `interactive` and `createSandbox`. Name the agent, as in `{ agent: "claude" }`. */
export function ferry(options: FerryProviderOptions = {}): BindMountSandboxProvider {
  const refused = decidedBySandcastle.find((name) => name in options);
  if (refused !== undefined) {
    throw new TypeError(`ferry's provider does not take "${refused}", since sandcastle decides that; see its cwd and branchStrategy`);
  }
  return createBindMountSandboxProvider({
    name: "ferry",
    create: (request) => create(request, options).catch((error: unknown) => {
      throw withHint(error);
    }),
  });
}

// The request's mounts are the worktree and its repository, which the snapshot has.
async function create({ worktreePath: dir, hostRepoPath, env }: BindMountCreateOptions, given: FerryProviderOptions): Promise<Handle> {
  // A run lands only in the folder that it came from, and sandcastle removes its worktrees.
  const settings = dir === hostRepoPath ? settle(given) : settle(given, (id) => `ferry diff ${id} | git apply`);
  const options = { ...settings.session, dir };
  const session = await settings.ferry.open(newSessionName("sandcastle"), {
    ...options,
    env: await chooseVariables(env, settings.ferry, options),
    withRef: options.withRef ?? await localBranches(dir),
    include: [...options.include ?? [], ...await copiedPaths(dir, hostRepoPath)],
  });
  try {
    return new Handle(session, settings, await mustRun(session, ["sh", "-c", `printf %s "$HOME"`]));
  } catch (error) {
    await endSession(session, settings);
    throw error;
  }
}
