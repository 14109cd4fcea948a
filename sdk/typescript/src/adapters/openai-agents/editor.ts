import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { applyDiff, type ApplyPatchOperation, type Editor } from "@openai/agents-core";
import { SandboxApplyPatchDecodeError, SandboxApplyPatchPathError } from "@openai/agents-core/sandbox";
import type { Session } from "../../index.js";
import { mustRun } from "../common.js";

type Operation<Type> = Extract<ApplyPatchOperation, { type: Type }>;

/** Carries out the model's apply_patch in a session. */
export class SessionEditor implements Editor {
  constructor(
    private readonly session: Session,
    private readonly writablePath: (path: string) => string,
    private readonly user: string | undefined,
  ) {}

  async createFile({ path, diff }: Operation<"create_file">): Promise<void> {
    const file = this.writablePath(path);
    if ((await this.session.exec(["test", "-e", file], { user: this.user })).exitCode === 0) {
      throw new SandboxApplyPatchPathError(`Cannot create ${path}, since it exists. Update it instead.`);
    }
    await this.session.writeFile(file, applyDiff("", diff, "create"), { user: this.user });
  }

  async updateFile({ path, diff, moveTo }: Operation<"update_file">): Promise<void> {
    const from = this.writablePath(path);
    const to = moveTo ? this.writablePath(moveTo) : from;
    const content = await this.session.readFile(from, { user: this.user });
    // Decoding would damage the other bytes of such a file.
    if (!isUtf8(content)) {
      throw new SandboxApplyPatchDecodeError(`Cannot patch ${path}, since it is not UTF-8.`);
    }
    const updated = applyDiff(content.toString(), diff);
    if (to !== from) {
      // A move keeps the file's permissions.
      await mustRun(this.session, ["sh", "-c", `mkdir -p "$1" && mv -T "$2" "$3"`, "sh", posix.dirname(to), from, to], this.user);
    }
    await this.session.writeFile(to, updated, { user: this.user });
  }

  async deleteFile({ path }: Operation<"delete_file">): Promise<void> {
    await mustRun(this.session, ["rm", this.writablePath(path)], this.user);
  }
}
