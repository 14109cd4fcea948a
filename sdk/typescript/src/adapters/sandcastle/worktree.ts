// What a mounted worktree would show, and a snapshot has only when it is asked to.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

async function git(dir: string, args: string[], separator: string): Promise<string[]> {
  const { stdout } = await promisify(execFile)("git", args, { cwd: dir, maxBuffer: Infinity });
  return stdout.split(separator).filter((item) => item !== "");
}

/** sandcastle's prompts compare and merge the branches of other agents. */
export function localBranches(worktree: string): Promise<string[]> {
  return git(worktree, ["for-each-ref", "--format=%(refname)", "refs/heads"], "\n");
}

/**
 * Returns patterns for the ignored paths of a worktree that sandcastle has made. Only `copyToWorktree` or a hook has put them there,
 * so they are meant for the sandbox. The secret rules still apply to them.
 */
export async function copiedPaths(worktree: string, repository: string): Promise<string[]> {
  if (worktree === repository) {
    return [];
  }
  const paths = await git(worktree, ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"], "\0");
  return paths.map((path) => `/${path.replace(/[\\*?[\]{},|;$^+()'" ]/g, "\\$&")}`);
}
