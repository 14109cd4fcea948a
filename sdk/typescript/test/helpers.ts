import { setTimeout } from "node:timers/promises";

import { type Chunk, FerryError } from "ferry-sandbox";

export function sh(script: string): string[] {
  return ["sh", "-c", script];
}

/** Returns the error that a call must reject with. */
export async function failure(call: Promise<unknown>): Promise<FerryError> {
  try {
    await call;
  } catch (error) {
    if (error instanceof FerryError) {
      return error;
    }
    throw error;
  }
  throw new Error("the call did not fail");
}

/** Tries again until the call resolves. The Go test's time limit ends a wait that is in vain. */
export async function eventually<T>(call: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch {
      await setTimeout(20);
    }
  }
}

/** Reads output up to the chunk that ends a line. */
export async function firstLine(output: AsyncIterable<Chunk>): Promise<string> {
  let text = "";
  for await (const { data } of output) {
    text += data.toString();
    if (text.endsWith("\n")) {
      break;
    }
  }
  return text;
}
