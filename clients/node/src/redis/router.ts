import slotOf from "cluster-key-slot";

import { RedisDownError } from "../errors.ts";
import { ignore } from "../log.ts";
import type { Driver, Word, Words } from "./driver.ts";
import { hasCode } from "./failures.ts";
import { parseSlotless, parseSlots, type Range } from "./layout.ts";
import { type Delivery, Server } from "./server.ts";

const SLOTS = 16_384;
const MAX_REDIRECTIONS = 16;

/** Sends each command to the primary that has its key. */
export class Router {
  readonly driver: Driver;
  timeoutMs = 1000;
  /** How many primaries have slots; 0 until `discover` has succeeded. */
  shards: number;
  /** Changes whenever a slot is seen to have moved. */
  layout = 0;
  readonly #only: Server | undefined;
  readonly #servers = new Map<string, Server>();
  readonly #owners: (Server | undefined)[] = [];
  #ranges: Range[] = [];
  #discovery: Promise<void> | undefined;

  constructor(driver: Driver) {
    this.driver = driver;
    this.#only = driver.isCluster ? undefined : this.#server("");
    this.shards = driver.isCluster ? 0 : 1;
  }

  serverOf(key: Word): Server | undefined {
    return this.#only ?? this.#owners[slotOf(key)];
  }

  send<Reply = unknown>(key: Word, words: Words, delivery?: Delivery): Promise<Reply> {
    return (this.#only?.send(key, words, delivery) ?? this.#route(key, words, delivery)) as Promise<Reply>;
  }

  discover(): Promise<void> {
    return (this.#discovery ??= this.#readSlots().finally(() => (this.#discovery = undefined)));
  }

  /** All primaries, as the cluster has them now. */
  async primaries(): Promise<Server[]> {
    if (this.#only) return [this.#only];
    const [nodes] = await Promise.all([this.#askAny(["CLUSTER", "NODES"]), this.#readSlots()]);
    return [...new Set([...this.#addresses(), ...parseSlotless(nodes, this.#ranges)])].map((address) =>
      this.#server(address),
    );
  }

  onServerDown(): void {
    if (!this.#only) this.discover().catch(ignore);
  }

  rest(): void {
    for (const server of this.#servers.values()) server.rest();
  }

  async #route(key: Word, words: Words, delivery: Delivery | undefined): Promise<unknown> {
    const slot = slotOf(key);
    if (!this.#owners[slot]) await this.discover();
    let server = this.#owners[slot];
    for (let redirections = 0; server && redirections <= MAX_REDIRECTIONS; redirections++) {
      try {
        return await server.send(key, words, delivery);
      } catch (error) {
        if (!hasCode(error, "MOVED", "ASK")) throw error;
        server = this.#server(error.message.split(" ")[2] ?? "");
        delivery = { ...delivery, asking: error.code === "ASK" };
        if (error.code === "MOVED" && this.#owners[slot] !== server) {
          this.#owners[slot] = server;
          this.#ranges = this.#ranges.filter((range) => slot < range.first || slot > range.last);
          this.layout++;
          this.discover().catch(ignore);
        }
      }
    }
    throw new RedisDownError("CLUSTERDOWN", `no node of the cluster serves slot ${slot}`);
  }

  async #readSlots(): Promise<void> {
    const ranges = parseSlots(await this.#askAny(["CLUSTER", "SLOTS"]));
    if (!ranges.length) throw new RedisDownError("CLUSTERDOWN", "no node of the cluster has slots");
    if (JSON.stringify(ranges) !== JSON.stringify(this.#ranges)) {
      this.#ranges = ranges;
      this.#owners.length = SLOTS;
      this.#owners.fill(undefined);
      for (const { first, last, address } of ranges)
        this.#owners.fill(this.#server(address), first, last + 1);
      this.shards = this.#addresses().size;
      this.layout++;
    }
    // One that has left the cluster would otherwise be tried for ever.
    const owning = this.#addresses();
    for (const server of this.#servers.values())
      if (server.isDown && !owning.has(server.address)) server.rest();
  }

  async #askAny(words: Words): Promise<unknown> {
    const failures: unknown[] = [];
    for (const address of new Set([...this.#addresses(), ...this.driver.seeds()])) {
      try {
        return await this.#server(address).send(undefined, words);
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures.find((error) => !(error instanceof RedisDownError)) ?? failures[0];
  }

  #addresses(): Set<string> {
    return new Set(this.#ranges.map((range) => range.address));
  }

  #server(address: string): Server {
    return this.#servers.getOrInsertComputed(address, () => new Server(this, address));
  }
}
