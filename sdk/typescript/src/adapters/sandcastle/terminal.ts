import { PassThrough } from "node:stream";
import { ReadStream, WriteStream } from "node:tty";
import type { InteractiveExecOptions } from "@ai-hero/sandcastle";
import type { Session } from "../../index.js";

/** Runs a command on the caller's streams, with a pty if they are a terminal's, and returns its exit code. */
export async function interact(session: Session, args: string[], options: InteractiveExecOptions, signal: AbortSignal): Promise<number> {
  const { stdin, stdout, cwd } = options;
  const keyboard = stdin instanceof ReadStream ? stdin : undefined;
  const screen = stdout instanceof WriteStream ? stdout : undefined;
  const size = () => ({ rows: screen?.rows ?? 24, cols: screen?.columns ?? 80 });

  // The command reads a copy, so that the caller's stdin stays usable after it.
  const input = new PassThrough();
  const command = await session.spawn(args, { cwd, input, pty: keyboard && size(), maxOutput: 1, signal });
  const resize = () => {
    command.resize(size());
  };

  const wasRaw = keyboard?.isRaw ?? false;
  keyboard?.setRawMode(true);
  screen?.on("resize", resize);
  stdin.pipe(input);
  try {
    for await (const { stream, data } of command) {
      await new Promise((written) => options[stream].write(data, written));
    }
    return (await command.wait()).exitCode;
  } finally {
    stdin.unpipe(input);
    screen?.off("resize", resize);
    keyboard?.setRawMode(wasRaw);
  }
}
