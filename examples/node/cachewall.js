// A read-through cache and a lock guard for cachewall, on node-redis. Copy this file.
//
// It takes a client or a cluster. Those share one socket among all their callers, so nothing here sends
// MAXWAIT, which would block them all.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * @typedef {{ sendCommand(words: string[]): Promise<any> }} Client
 * @typedef {{ masters: unknown, sendCommand(key: string, isReadonly: boolean, words: string[]): Promise<any> }} Cluster
 * @typedef {(signal?: AbortSignal) => Promise<string | null>} Load Reads a row; null if there is no such row.
 */

/** There is no value, and the database is failing or busy. */
export class UnavailableError extends Error {}
/** Another caller holds the lock. */
export class LockBusyError extends Error {}
/** The lock was lost, so another caller may have held it. */
export class LockLostError extends Error {}

/** @type {(redis: Client | Cluster, command: string, key: string, ...args: (string | number)[]) => Promise<any>} */
export function call(redis, command, key, ...args) {
  const words = [command, key, ...args.map(String)];
  return "masters" in redis ? redis.sendCommand(key, false, words) : redis.sendCommand(words);
}

/** For failures that need no handling, since leases and holds run out. @param {unknown} error */
const warn = (error) => console.warn("cachewall:", error);

/**
 * The rows of one database. All callers that name the same `group` share its `maxLoads`.
 * @param {Client | Cluster} redis
 * @param {{ group: string, maxLoads?: number, freshMs?: number, staleMs?: number, waitMs?: number }} options
 */
export function createCache(redis, { group, maxLoads = 20, freshMs = 60_000, staleMs = 0, waitMs = 3_000 }) {
  const limits = ["GROUP", group, maxLoads, "BREAKER", 5, 1000];

  /**
   * Aborting `signal` hands the lease to the next reader, as soon as `load` has stopped.
   * @param {string} key
   * @param {Load} load
   * @param {{ signal?: AbortSignal }} [options]
   * @returns {Promise<string | null>}
   */
  async function getOrLoad(key, load, { signal } = {}) {
    const deadline = performance.now() + waitMs;
    for (;;) {
      const [status, value, lease, ms] = await call(redis, "CACHE.GETOREXPIRE", key, ...limits);
      switch (status) {
        case "hit":
        case "stale":
        case "absent":
          return value;
        case "load":
          return reload(key, lease, load, signal);
        case "refresh":
          reload(key, lease, load).catch(warn);
          return value;
      }
      if (status === "failed" || performance.now() >= deadline) throw new UnavailableError(key);
      await sleep(ms, undefined, { signal }); // `wait`
    }
  }

  /** @type {(key: string, lease: number, load: Load, signal?: AbortSignal) => Promise<string | null>} */
  async function reload(key, lease, load, signal) {
    /** @type {(command: string, ...args: (string | number)[]) => Promise<unknown>} */
    const end = (command, ...args) => call(redis, command, key, lease, ...args).catch(warn);
    let value;
    try {
      signal?.throwIfAborted();
      value = await load(signal);
    } catch (error) {
      await (signal?.aborted ? end("CACHE.FAIL", "BACKOFF", 0) : end("CACHE.FAIL"));
      throw error;
    }
    // An answer of 0 is normal: the row changed meanwhile, and the next reader loads it again.
    await (value === null ? end("CACHE.ABSENT") : end("CACHE.FILL", value, freshMs, "STALE", staleMs));
    return value;
  }

  return { getOrLoad };
}

/**
 * Runs `work` under an exclusive lock that is renewed. Losing it aborts `signal` and rejects with
 * LockLostError. The fence rises with every grant: have the database refuse writes with an older one.
 * @template T
 * @param {Client | Cluster} redis
 * @param {string} key
 * @param {(hold: { fence: number, signal: AbortSignal }) => Promise<T>} work
 * @param {{ ttlMs?: number, waitMs?: number }} [options]
 * @returns {Promise<T>}
 */
export async function withLock(redis, key, work, { ttlMs = 10_000, waitMs = 0 } = {}) {
  const token = randomUUID();
  const deadline = performance.now() + waitMs;
  let asked, fence;
  for (;;) {
    asked = performance.now();
    fence = await call(redis, "LOCK.ACQUIRE", key, token, ttlMs);
    if (fence !== null) break;
    if (performance.now() >= deadline) throw new LockBusyError(key);
    await sleep(10 + 40 * Math.random());
  }

  const lost = new AbortController();
  const lose = () => lost.abort(new LockLostError(key));
  /** A hold is counted from when it was asked for. @param {number} since */
  const expire = (since) => setTimeout(lose, since + ttlMs - performance.now());
  let expiry = expire(asked);
  let isWorking = true;
  const renew = async () => {
    const since = performance.now();
    if (!(await call(redis, "LOCK.RENEW", key, token, ttlMs))) return lose();
    if (!isWorking) return;
    clearTimeout(expiry);
    expiry = expire(since);
  };
  const renewing = setInterval(() => renew().catch(warn), ttlMs / 4);

  const [outcome] = await Promise.allSettled([(async () => work({ fence, signal: lost.signal }))()]);
  isWorking = false;
  clearInterval(renewing);
  // A server that is silent does not keep the caller past the end of the hold.
  const release = call(redis, "LOCK.RELEASE", key, token).then((wasHeld) => wasHeld || lose(), warn);
  if (!lost.signal.aborted) await Promise.race([release, once(lost.signal, "abort")]);
  clearTimeout(expiry);
  lost.signal.throwIfAborted();
  if (outcome.status === "rejected") throw outcome.reason;
  return outcome.value;
}
