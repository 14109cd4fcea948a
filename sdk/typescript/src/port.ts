import type { Client } from "./client.js";
import { neverSent, type Params } from "./connection.js";
import { AbortError } from "./errors.js";
import type { CallOptions } from "./options.js";

/** A port of a sandbox on this machine's loopback. Like a server, it keeps Node running until it is closed or its session ends. */
export interface OpenPort extends AsyncDisposable {
  /** HOST:PORT, on this machine. */
  readonly address: string;
  readonly host: string;
  readonly port: number;
  close(): Promise<void>;
}

export async function openPort(client: Client, request: Params<"session.port"> & CallOptions): Promise<OpenPort> {
  let opened: (address: string) => void;
  const opening = new Promise<string>((resolve) => (opened = resolve));
  const call = client.begin("session.port", request, {
    onEvent: ({ address }) => {
      if (address) {
        opened(address);
      }
    },
  });
  // To the server, a port that is cancelled is no error, even if it never opened.
  const ended = call.answer().then(() => Promise.reject(new AbortError(neverSent, { cause: request.signal?.reason })));
  const address = await Promise.race([opening, ended]);
  const colon = address.lastIndexOf(":");
  async function close(): Promise<void> {
    call.cancel();
    await call.ended;
  }
  return { address, host: address.slice(0, colon), port: Number(address.slice(colon + 1)), close, [Symbol.asyncDispose]: close };
}
