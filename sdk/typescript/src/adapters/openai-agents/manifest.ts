// Turns a manifest into the sources and files of a session.
import { realpath } from "node:fs/promises";
import { posix, resolve } from "node:path";
import {
  type Entry,
  type Manifest,
  permissionsForSandboxEntry,
  SandboxConfigurationError,
  SandboxUnsupportedFeatureError,
} from "@openai/agents-core/sandbox";
import { isHostPathWithinRoot, isUnderPosixPath, sandboxPathGrantHostPath } from "@openai/agents-core/sandbox/internal";
import type { OpenOptions, Session } from "../../index.js";
import { mustRun } from "../common.js";

const workspace = "/workspace";

export function unsupported(what: string, instead: string): Error {
  return new SandboxUnsupportedFeatureError(`ferry does not support ${what}: ${instead}.`);
}

/** Refuses whatever a session cannot have, before one is started. */
export function checkManifest(manifest: Manifest): void {
  if (!isUnderPosixPath(manifest.root, workspace)) {
    throw unsupported(`the root ${manifest.root}`, `use ${workspace} or a folder in it`);
  }
  if (manifest.groups.length > 0) {
    throw unsupported("groups in a manifest", "put them in the image");
  }
  for (const { absolutePath, entry } of manifest.iterEntries()) {
    if (entry.group !== undefined) {
      throw unsupported(`the group of ${absolutePath}`, "files belong to the session's user");
    }
    if (entry.type === "git_repo") {
      throw unsupported(`the gitRepo at ${absolutePath}`, "clone it, and name the clone with localDir, which sends its history too");
    }
    if (!["dir", "file", "local_dir", "local_file"].includes(entry.type)) {
      throw unsupported(`the mount at ${absolutePath}`, "use localDir, or the client's `mounts`, to which no secret rule applies");
    }
    if (entry.type === "local_dir" && absolutePath === workspace) {
      throw unsupported(`a localDir at ${workspace} itself`, `give the entry a name, or the manifest a root such as ${workspace}/app`);
    }
  }
}

/** Returns a source for each localDir. */
export async function sourcesOf(manifest: Manifest): Promise<NonNullable<OpenOptions["sources"]>> {
  const sources = [];
  for (const { absolutePath, entry } of manifest.iterEntries()) {
    if (entry.type === "local_dir") {
      sources.push({ path: await localPath(manifest, entry.src), name: posix.relative(workspace, absolutePath) });
    }
  }
  return sources;
}

/** Applies the SDK's rule that a manifest may name only the current folder and what it has been granted. */
async function localPath(manifest: Manifest, src: string): Promise<string> {
  const path = await realpath(src);
  for (const root of [process.cwd(), ...manifest.extraPathGrants.map(sandboxPathGrantHostPath)]) {
    if (isHostPathWithinRoot(await realpath(root).catch(() => root), path)) {
      return path;
    }
  }
  throw new SandboxConfigurationError(`${path} is outside the current folder; add it to the manifest's extraPathGrants.`);
}

/** Gives a new session what its sources have not brought, and checks that it has the manifest's users and granted paths. */
export async function furnish(session: Session, manifest: Manifest): Promise<void> {
  for (const { name } of manifest.users) {
    await mustRun(session, ["true"], name);
  }
  await checkGrants(session, manifest);
  await mustRun(session, ["mkdir", "-p", manifest.root]);
  for (const { absolutePath, entry } of manifest.iterEntries()) {
    if (entry.type !== "local_dir") {
      await place(session, manifest, absolutePath, entry);
    } else if (entry.permissions !== undefined) {
      await setMode(session, absolutePath, entry);
    }
  }
}

// Other clients mount a granted folder, secrets and all. Here a grant only permits an entry's src, or a path that the sandbox has.
async function checkGrants(session: Session, manifest: Manifest): Promise<void> {
  const entries = [...manifest.iterEntries()].map(({ entry }) => entry);
  const named = entries.flatMap((entry) => entry.type === "local_dir" || entry.type === "local_file" ? [resolve(entry.src)] : []);
  for (const grant of manifest.extraPathGrants) {
    if (named.some((path) => isHostPathWithinRoot(sandboxPathGrantHostPath(grant), path))) {
      continue;
    }
    if (grant.hostPath !== undefined || (await session.exec(["test", "-e", grant.path])).exitCode !== 0) {
      throw unsupported(`a grant that shows ${grant.path} in the sandbox`, "send that folder with localDir");
    }
  }
}

/** Puts one entry, without its children, in a session that is up. A localDir is copied under the secret rules. */
export async function place(session: Session, manifest: Manifest, path: string, entry: Entry, user?: string): Promise<void> {
  if (entry.type === "file") {
    await session.writeFile(path, entry.content, { user });
  } else if (entry.type === "local_file") {
    await session.copyIn(await localPath(manifest, entry.src), path, { user });
  } else if (entry.type === "local_dir") {
    await session.copyIn(`${await localPath(manifest, entry.src)}/.`, path, { user });
  } else {
    await mustRun(session, ["mkdir", "-p", path], user);
  }
  await setMode(session, path, entry, user);
}

async function setMode(session: Session, path: string, entry: Entry, user?: string): Promise<void> {
  const mode = permissionsForSandboxEntry(entry.permissions).toMode() & 0o1777;
  await mustRun(session, ["chmod", mode.toString(8), path], user);
}

/** Lists the files that the manifest has put in the sandbox, and does not want kept. */
export function ephemeralFiles(manifest: Manifest): string[] {
  const entries = [...manifest.iterEntries()];
  const ephemeral = entries.filter(({ entry }) => entry.ephemeral).map(({ absolutePath }) => absolutePath);
  return entries
    .filter(({ entry }) => entry.type === "file" || entry.type === "local_file")
    .map(({ absolutePath }) => absolutePath)
    .filter((path) => ephemeral.some((top) => isUnderPosixPath(path, top)));
}
