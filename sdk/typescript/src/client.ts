import { resolve } from "node:path";

import { Call, type CallHooks } from "./call.js";
import { type Answer, Connection, type Method, type Params } from "./connection.js";
import type { CallOptions, FerryOptions } from "./options.js";

/** Starts `ferry serve` whenever a call needs it. */
export class Client {
  readonly #options: FerryOptions;
  readonly #connections = new Set<Connection>();
  #current: { connection: Connection; env: string } | undefined;

  constructor(options: FerryOptions) {
    this.#options = options;
  }

  /** The full path of the folder that a call acts in. */
  resolve(dir?: string): string {
    return resolve(this.#options.dir ?? "", dir ?? "");
  }

  /** Begins a call. Whatever `request` has beside the options of a call goes to the server, which refuses what it does not know. */
  begin<M extends Method>(method: M, request: Params<M> & CallOptions, hooks: CallHooks = {}): Call<M> {
    const { signal, onProgress, ...params } = request;
    return this.send(method, params as Params<M>, { ...hooks, signal, onProgress });
  }

  /** Is `begin` with the options kept apart from the parameters. */
  send<M extends Method>(method: M, params: Params<M>, options: CallOptions & CallHooks = {}): Call<M> {
    const dir = this.resolve(params.dir);
    return new Call(this.#connect(), method, { ...params, dir }, { ...options, onNotice: this.onNotice });
  }

  get onNotice(): (notice: string) => void {
    return this.#options.onNotice ?? warn;
  }

  async call<M extends Method>(method: M, request: Params<M> & CallOptions, hooks?: CallHooks): Promise<Answer<M>> {
    return await this.begin(method, request, hooks).answer();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#connections].map((connection) => connection.close()));
  }

  /** Keys and settings come from the server's variables. So once those here have changed, new calls go to a new server. */
  #connect(): Connection {
    const variables = this.#options.env ?? process.env;
    const env = JSON.stringify(variables);
    if (this.#current?.connection.open && this.#current.env === env) {
      return this.#current.connection;
    }
    this.#current?.connection.retire();
    const connection = new Connection(this.#options.executable ?? "ferry", variables);
    this.#current = { connection, env };
    this.#connections.add(connection);
    void connection.ended.then(() => this.#connections.delete(connection));
    return connection;
  }
}

/** A notice may quote a file's name from the sandbox, which must not steer the terminal. */
function warn(notice: string): void {
  const escaped = notice.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`);
  console.warn(`ferry: ${escaped}`);
}
