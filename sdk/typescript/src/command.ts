import type { Call } from "./call.js";
import type { Client } from "./client.js";
import type { Bytes } from "./coding.js";
import type { Answer, Method, Params } from "./connection.js";
import { hasKind } from "./errors.js";
import { type CallOptions, type Chunk, type Input, type OutputOptions, type Signal, signalName } from "./options.js";
import type { Size } from "./schema.js";

/**
 * A command that runs. Iterate over it for its output.
 *
 * Disposing of it stops it, unless it was only attached to. That rejects with any error that nobody has seen, such as a conflict.
 */
export interface Command<T> extends AsyncIterable<Chunk>, AsyncDisposable {
  /** Resolves once the command has taken the bytes, or with false if it has ended. */
  write(data: Bytes): Promise<boolean>;
  /** Ends the command's input. */
  end(): Promise<void>;
  /** Gives its pty a new size. */
  resize(size: Size): void;
  /** Signals its process group. The default is SIGTERM. */
  kill(signal?: Signal): void;
  /** Waits for its end. While no loop reads the output, this passes over it. The result has it either way, up to `maxOutput`. */
  wait(): Promise<T>;
  /** Lets it go on without this program, and returns the id for `attach`. */
  detach(): Promise<string>;
}

/** A call whose output is streamed. The server holds back a command whose chunks are not taken. */
export class Streaming<M extends Method> implements AsyncIterable<Chunk> {
  readonly call: Call<M>;
  /** Resolves once the command runs. */
  readonly started: Promise<void>;

  readonly #chunks: Chunk[] = [];
  readonly #sleepers: (() => void)[] = [];
  #readers = 0;
  #passingOver = false;
  #ended = false;

  constructor(client: Client, method: M, request: Params<M> & CallOptions, input?: Input) {
    let start: () => void;
    this.started = new Promise((resolve) => (start = resolve));
    this.call = client.begin(method, { ...request, stream: true } as typeof request, {
      input,
      onEvent: ({ phase }) => {
        if (phase === "started") {
          start();
        }
      },
      onChunk: (chunk) => {
        this.#chunks.push(chunk);
        this.#deliver();
      },
    });
    void this.call.ended.then(() => {
      this.#ended = true;
      this.#deliver();
    });
  }

  /** A loop that is left lets the command go on, and a later one continues where it stopped. */
  async* [Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    this.#readers++;
    try {
      while (this.#chunks.length > 0 || !this.#ended) {
        const chunk = this.#take();
        if (chunk) {
          yield chunk;
        } else {
          await new Promise<void>((wake) => this.#sleepers.push(wake));
        }
      }
      // Output that an error has cut short must not pass for the whole.
      await this.call.answer();
    } finally {
      this.#readers--;
      this.#deliver();
    }
  }

  /** From now on, drops the chunks that come while no loop reads them. A loop that is about to begin still gets them all. */
  passOver(): void {
    setImmediate(() => {
      this.#passingOver = true;
      this.#deliver();
    });
  }

  /** Hands each chunk to `onOutput`, and waits for that. If it throws, the call fails with its error. */
  async pipe(onOutput: NonNullable<OutputOptions["onOutput"]>): Promise<Answer<M>> {
    try {
      for await (const chunk of this) {
        await onOutput(chunk);
      }
    } catch (error) {
      this.call.fail(error);
    }
    return await this.call.answer();
  }

  #take(): Chunk | undefined {
    const chunk = this.#chunks.shift();
    if (chunk && !this.#ended) {
      this.call.notify("ack", { stream: chunk.stream, attempt: chunk.attempt, bytes: chunk.data.length });
    }
    return chunk;
  }

  #deliver(): void {
    while (this.#passingOver && this.#readers === 0 && this.#chunks.length > 0) {
      this.#take();
    }
    for (const wake of this.#sleepers.splice(0)) {
      wake();
    }
  }
}

type Request<M extends Method> = Params<M> & CallOptions & OutputOptions & { input?: Input };

/** By default, the server keeps output for its answer only if that output is not streamed. */
function keepingOutput<P extends object>(params: P & Pick<OutputOptions, "maxOutput">): P {
  return { ...params, maxOutput: params.maxOutput ?? 16 << 20 };
}

/** Makes a call that has output, and waits for its end. */
export async function complete<M extends Method>(client: Client, method: M, request: Request<M>): Promise<Answer<M>> {
  const { input, onOutput, ...rest } = request;
  const params = rest as Request<M>;
  if (!onOutput) {
    return await client.call(method, params, { input });
  }
  return await new Streaming(client, method, keepingOutput(params), input).pipe(onOutput);
}

/** Yields the bytes that a call streams, as fast as the loop takes them. Leaving the loop cancels the call. */
export async function* streamContent<M extends "session.read" | "diff">(
  client: Client,
  method: M,
  request: Params<M> & CallOptions,
): AsyncGenerator<Buffer, void> {
  const reading = new Streaming(client, method, request);
  try {
    for await (const { data } of reading) {
      yield data;
    }
  } finally {
    reading.call.cancel();
  }
}

/** Starts a command or attaches to one, and returns once it runs. */
export async function launch<M extends "run" | "attach" | "session.exec" | "session.attach", T extends { id: string }>(
  client: Client,
  method: M,
  request: Request<M>,
  toResult: (answer: Answer<M>) => T,
): Promise<Command<T>> {
  const { input, onOutput, ...rest } = request;
  const params = rest as Request<M>;
  const streaming = new Streaming(client, method, keepingOutput({ ...params, openStdin: input === undefined }), input);
  const { call } = streaming;
  const answer = onOutput ? streaming.pipe(onOutput) : call.answer();
  await Promise.race([streaming.started, answer]);

  let outcomeWasSeen = false;
  async function wait(): Promise<T> {
    outcomeWasSeen = true;
    streaming.passOver();
    return toResult(await answer);
  }

  return {
    write: (data) => call.write(data),
    async end() {
      await call.write("", true);
    },
    resize({ rows, cols }) {
      call.notify("resize", { rows, cols });
    },
    kill(signal = "SIGTERM") {
      call.notify("signal", { signal: signalName(signal) });
    },
    wait,
    async detach() {
      call.notify("leave", {});
      return (await wait()).id;
    },
    async* [Symbol.asyncIterator]() {
      try {
        yield* streaming;
      } catch (error) {
        outcomeWasSeen = true;
        throw error;
      }
    },
    async [Symbol.asyncDispose]() {
      call.cancel();
      await call.answer().catch((error: unknown) => {
        if (!outcomeWasSeen && !hasKind(error, "interrupted")) {
          throw error;
        }
      });
    },
  };
}
