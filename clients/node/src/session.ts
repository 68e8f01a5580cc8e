import { checkText } from "./checks.ts";
import { quoted } from "./log.ts";
import { Purges } from "./purges.ts";
import type { Driver } from "./redis/driver.ts";
import { type Ioredis, ioredisDriver } from "./redis/ioredis.ts";
import { type NodeRedis, nodeRedisDriver } from "./redis/node-redis.ts";
import { Router } from "./redis/router.ts";
import type { Gate } from "./waiting.ts";

/** A client, cluster, sentinel or pool of node-redis, or a `Redis` or `Cluster` of ioredis. */
export interface RedisClient {
  sendCommand(...args: never[]): unknown;
}

/** What the caches, locks and rate limits on one Redis client share. */
export class Session {
  readonly router: Router;
  readonly purges: Purges;
  readonly lockQueues = new Map<string, Gate>();
  #given: { timeoutMs?: number | undefined; maxKeptPurges?: number | undefined } = {};
  #caches = 0;

  constructor(driver: Driver) {
    this.router = new Router(driver);
    this.purges = new Purges(this.router);
  }

  /** A key or tag as Redis has it. */
  prefixed(what: string, name: string): string {
    return this.router.driver.prefix + checkText(what, name);
  }

  addCache(timeoutMs: number | undefined, maxKeptPurges: number | undefined): void {
    this.#given = {
      timeoutMs: agreed("timeoutMs", this.#given.timeoutMs, timeoutMs),
      maxKeptPurges: agreed("maxKeptPurges", this.#given.maxKeptPurges, maxKeptPurges),
    };
    this.router.timeoutMs = timeoutMs ?? this.router.timeoutMs;
    this.purges.maxKept = maxKeptPurges ?? this.purges.maxKept;
    this.#caches++;
  }

  async removeCache(): Promise<void> {
    await this.purges.deliver();
    if (--this.#caches) return;
    this.#given = {};
    this.purges.dropAll();
    this.router.rest();
  }
}

function agreed(name: string, earlier: number | undefined, value: number | undefined): number | undefined {
  if (earlier === undefined || value === undefined || value === earlier) return earlier ?? value;
  throw new RangeError(`the caches on one Redis client share ${name}, which is already ${earlier}`);
}

const sessions = new WeakMap<RedisClient, Session>();

export function sessionOf(redis: RedisClient): Session {
  return sessions.get(redis) ?? sessions.getOrInsert(redis, new Session(driverOf(redis)));
}

function driverOf(redis: unknown): Driver {
  if (typeof redis === "object" && redis !== null) {
    if ("callBuffer" in redis && "duplicate" in redis) return ioredisDriver(redis as Ioredis);
    if ("withCommandOptions" in redis) return nodeRedisDriver(redis as NodeRedis);
  }
  const kind = redis instanceof Promise ? "a promise" : quoted(typeof redis);
  throw new TypeError(`redis must be a client of node-redis or ioredis, not ${kind}`);
}
