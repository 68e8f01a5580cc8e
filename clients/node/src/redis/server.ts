import { setTimeout as sleep } from "node:timers/promises";

import { RedisDownError } from "../errors.ts";
import { ignore, warn } from "../log.ts";
import { Connection } from "./connection.ts";
import type { Driver, Word, Words } from "./driver.ts";

export const RETRY_MS = 200;
const MAX_WAITING = 16;

export interface Delivery {
  /** Not safe to repeat, so not resent after a broken connection. */
  readonly once?: boolean;
  /** Sent even while the server counts as down. */
  readonly insist?: boolean;
  /** The server may keep it for this long, so it gets a connection to itself. */
  readonly blocksForMs?: number;
  /** One of a great many, which go on a second connection. */
  readonly bulk?: boolean;
  /** Follows an ASK redirection. */
  readonly asking?: boolean;
}

export interface Owner {
  readonly driver: Driver;
  readonly timeoutMs: number;
  onServerDown(): void;
}

/** The connections to one server, and whether it counts as down. */
export class Server {
  readonly address: string;
  readonly #owner: Owner;
  readonly #blocked = new Set<Connection>();
  readonly #spare: Connection[] = [];
  #usual: Connection | undefined;
  #bulk: Connection | undefined;
  #outage: RedisDownError | undefined;

  constructor(owner: Owner, address: string) {
    this.#owner = owner;
    this.address = address;
  }

  get isDown(): boolean {
    return this.#outage !== undefined;
  }

  get isBusy(): boolean {
    return this.#usual?.isBusy ?? false;
  }

  get hasRoomToWait(): boolean {
    return this.#blocked.size < MAX_WAITING;
  }

  /** If the server goes down, `key` is the one to try it with. */
  async send(key: Word | undefined, words: Words, delivery: Delivery = {}): Promise<unknown> {
    for (let isResent = false; ; isResent = true) {
      if (this.#outage && !delivery.insist) throw this.#outage;
      try {
        if (delivery.blocksForMs !== undefined) return await this.#block(key, words, delivery);
        const connection = delivery.bulk
          ? (this.#bulk = this.#renew(this.#bulk))
          : (this.#usual = this.#renew(this.#usual));
        return await exchange(connection, words, delivery);
      } catch (error) {
        if (!(error instanceof RedisDownError)) throw error;
        if (error.code !== "BROKEN" || isResent) this.#goDown(error, key);
        else if (!delivery.once) continue;
        throw error;
      }
    }
  }

  /** Stops all background work. A later command starts afresh. */
  rest(): void {
    this.#outage = undefined;
    for (const connection of this.#connections()) connection.closeIfIdle();
  }

  async #block(key: Word | undefined, words: Words, delivery: Delivery): Promise<unknown> {
    const connection = this.#renew(this.#spare.pop());
    this.#blocked.add(connection);
    // Silence says nothing on this connection, so the usual one looks for a frozen server.
    const heartbeat = setInterval(
      () => void this.send(key, ["PING"]).catch(ignore),
      2 * this.#owner.timeoutMs,
    );
    try {
      return await exchange(connection, words, delivery);
    } finally {
      clearInterval(heartbeat);
      this.#blocked.delete(connection);
      this.#spare.push(connection);
    }
  }

  #renew(connection: Connection | undefined): Connection {
    return connection?.isOpen
      ? connection
      : new Connection(this.#owner.driver, this.address, this.#owner.timeoutMs);
  }

  #connections(): Connection[] {
    return [this.#usual, this.#bulk, ...this.#blocked, ...this.#spare].filter((each) => each !== undefined);
  }

  #goDown(outage: RedisDownError, key: Word | undefined): void {
    if (this.#outage) return;
    this.#outage = outage;
    warn(`Redis${this.address && ` at ${this.address}`} counts as down`, outage);
    // That ends the leases which can no longer be ended by a command.
    for (const connection of this.#connections()) connection.close(outage);
    void this.#probe(outage, key);
  }

  async #probe(outage: RedisDownError, key: Word | undefined): Promise<void> {
    // A write that changes nothing, since a replica would answer PING.
    const probe: Words = key === undefined ? ["PING"] : ["CACHE.FAIL", key, "1", "BACKOFF", "0"];
    while (this.#outage === outage) {
      this.#owner.onServerDown();
      this.#usual = this.#renew(this.#usual);
      const reply = await this.#usual.send(probe).catch((error: unknown) => error);
      // Any other error is one of configuration, which callers should see.
      if (reply instanceof RedisDownError) await sleep(RETRY_MS, undefined, { ref: false });
      else if (this.#outage === outage) this.#outage = undefined;
    }
  }
}

function exchange(connection: Connection, words: Words, delivery: Delivery): Promise<unknown> {
  if (delivery.asking) connection.send(["ASKING"]).catch(ignore);
  return connection.send(words, delivery.blocksForMs);
}
