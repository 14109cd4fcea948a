import { setMaxListeners } from "node:events";
import { Readable } from "node:stream";

import { type Bytes, isBytes, toBuffer } from "./coding.js";
import { type Answer, type Connection, type Method, neverSent, type Params, type Reply } from "./connection.js";
import { AbortError, FerryError } from "./errors.js";
import type { CallOptions, Chunk, Input, Progress } from "./options.js";
import type { Notifications } from "./schema.js";

/** The most bytes of input in one message, so that a large file holds up no other call. */
const pieceSize = 1 << 20;

/** How the rest of the package takes part in a call. */
export interface CallHooks {
  /** Is sent whole, and then ended. The method must take `stdin` and `openStdin`. */
  input?: Input;
  onEvent?: (event: Progress) => void;
  onChunk?: (chunk: Chunk) => void;
}

/** A request that is under way, and the messages about it. */
export class Call<M extends Method> {
  /** Resolves once the call has ended, in whichever way. */
  readonly ended: Promise<unknown>;

  readonly #connection: Connection;
  readonly #id: number;
  readonly #reply: Promise<Reply<M>>;
  readonly #signal: AbortSignal | undefined;
  #lastWrite = Promise.resolve(true);
  #answered = false;
  /** What the caller's own input or callback has thrown. */
  #thrown: { error: unknown } | undefined;

  constructor(connection: Connection, method: M, params: Params<M>, options: CallOptions & CallHooks & { onNotice(notice: string): void }) {
    const { signal, input } = options;
    if (signal?.aborted) {
      throw new AbortError(neverSent, { cause: signal.reason });
    }
    const whole = isBytes(input) && input.length <= pieceSize;
    const stdin = whole ? { stdin: input } : input !== undefined && { openStdin: true };
    this.#connection = connection;
    this.#signal = signal;
    [this.#id, this.#reply] = connection.request(method, { ...params, ...stdin }, {
      event: ({ call, ...event }) => {
        try {
          if (event.notice) {
            options.onNotice(event.notice);
          }
          options.onEvent?.(event);
          options.onProgress?.(event);
        } catch (error) {
          this.fail(error);
        }
      },
      output: ({ call, ...chunk }) => options.onChunk?.(chunk),
    });

    const cancel = this.cancel.bind(this);
    if (signal) {
      // Many calls may share a signal, which is no leak to warn of.
      setMaxListeners(0, signal);
      signal.addEventListener("abort", cancel);
    }
    this.ended = this.#reply.then(() => {
      this.#answered = true;
      signal?.removeEventListener("abort", cancel);
    });
    if (input !== undefined && !whole) {
      void this.#feed(input);
    }
  }

  async answer(): Promise<Answer<M>> {
    const reply = await this.#reply;
    if (this.#thrown) {
      throw this.#thrown.error;
    }
    if ("answer" in reply) {
      return reply.answer;
    }
    if (this.#signal?.aborted && reply.failure.kind === "interrupted") {
      throw new AbortError(reply.failure, { cause: this.#signal.reason });
    }
    throw new FerryError(reply.failure);
  }

  notify<N extends keyof Notifications>(method: N, params: Omit<Notifications[N], "call">): void {
    this.#connection.notify(method, { ...params, call: this.#id } as Notifications[N]);
  }

  cancel(): void {
    if (!this.#answered) {
      this.#connection.cancel(this.#id);
    }
  }

  /** Cancels the call, whose answer is then this error. */
  fail(error: unknown): void {
    this.#thrown ??= { error };
    this.cancel();
  }

  /** Sends input after any that is still on its way. It resolves once the bytes are taken, or with false if the call has ended. */
  write(data: Bytes, end = false): Promise<boolean> {
    const bytes = toBuffer(data);
    this.#lastWrite = this.#lastWrite.then(async (taken) => {
      let at = 0;
      do {
        const piece = bytes.subarray(at, at + pieceSize);
        at += pieceSize;
        taken &&= await this.#writePiece(piece, end && at >= bytes.length);
      } while (taken && at < bytes.length);
      return taken;
    });
    return this.#lastWrite;
  }

  async #writePiece(data: Buffer, end: boolean): Promise<boolean> {
    if (this.#answered) {
      return false;
    }
    const [, written] = this.#connection.request("write", { call: this.#id, data, end });
    const reply = await written;
    return "answer" in reply && reply.answer.taken;
  }

  /** Input that fails is never ended, so that a part of it cannot pass for the whole. */
  async #feed(input: Input): Promise<void> {
    // A stream that waits for data, such as process.stdin, would keep Node from exiting.
    if (input instanceof Readable) {
      void this.ended.then(() => input.destroy());
    }
    try {
      for await (const data of isBytes(input) ? [input] : input) {
        if (!await this.write(data)) {
          return;
        }
      }
      await this.write("", true);
    } catch (error) {
      if (!this.#answered) {
        this.fail(error);
      }
    }
  }
}
