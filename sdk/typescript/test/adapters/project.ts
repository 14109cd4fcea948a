// The project that each adapter's tests work on. conformance/sdk_adapters_test.go gives them a home folder and a ferry.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { mock } from "node:test";

const warn = mock.method(console, "warn", () => undefined);
// sandcastle says there which worktrees it has kept.
mock.method(console, "error", () => undefined);

/** Returns all that ferry has told the user. */
export function notices(): string {
  return warn.mock.calls.map((call) => call.arguments.join(" ")).join("\n");
}

export function sh(dir: string, script: string): string {
  return execFileSync("sh", ["-ec", script], { cwd: dir, encoding: "utf8", stdio: "pipe" });
}

/** Returns a repository with a secret that is untracked, one that is committed, and one that only its history has. */
export function newProject(): string {
  const dir = mkdtempSync(join(homedir(), "project-"));
  sh(dir, `git init -q
    mkdir api old
    echo TOKEN=planted-committed >api/.env; echo TOKEN=planted-deleted >old/.env; echo planted-history >old/note
    echo planted-visible >README; printf 'one\\ntwo\\n' >notes.txt
    git add -A; git commit -qm first; git rm -qr old; git commit -qm second
    echo TOKEN=planted-untracked >.env`);
  return dir;
}

/**
 * Prints each planted word that a command can find in its variables, its files or git's objects. It starts in the project.
 * It passes over the text of these tests, which lies in a folder that is on the PATH, and so is lent.
 */
export const search = `{ env; git cat-file --batch-all-objects --batch
    find /workspace /tmp "$HOME" -name frameworks -prune -o -name typescript -prune -o -type f -size -1024 -exec cat {} +
  } 2>/dev/null | grep -ao 'planted-[a-z][a-z]*' | sort -u`;

/** Wants only the harmless planted words, which show that the search has reached the files and the history. */
export function assertNoSecret(seen: unknown, ...alsoHarmless: string[]): void {
  const words = new Set(JSON.stringify(seen).match(/planted-[a-z]+/g));
  assert.deepEqual(words, new Set(["planted-history", "planted-visible", ...alsoHarmless]));
}

export function assertNoSessionIsUp(dir: string): void {
  const sessions = JSON.parse(sh(dir, "ferry session ls --json")) as { dir: string }[];
  assert.deepEqual(sessions.filter((session) => session.dir.startsWith(dir)), []);
}
