import { randomUUID } from "node:crypto";
import { hostname } from "node:os";

import {
  checkFunction,
  checkList,
  checkNoOthers,
  checkWait,
  checkWhole,
  LONGEST_TIMER_MS,
} from "./checks.ts";
import { LockBusyError, RedisDownError } from "./errors.ts";
import { ignore, quoted } from "./log.ts";
import type { Words } from "./redis/driver.ts";
import { hasCode } from "./redis/failures.ts";
import { RENEWALS_PER_TTL, Renewer } from "./renewer.ts";
import { type RedisClient, type Session, sessionOf } from "./session.ts";
import { Gate, type Patience, pause, timeLeft, within } from "./waiting.ts";

const POLL_MS = 30;
const PROCESS = `${hostname()}:${process.pid}`;

export interface LockOptions {
  /** How long the lock outlives a holder that has died. Default: 10,000. */
  ttlMs?: number | undefined;
  /** How long to wait for the lock. Default: 0. */
  waitMs?: number | undefined;
  /** Shares the lock with other readers. */
  read?: boolean | undefined;
  /** Shares the lock among this many holders. */
  permits?: number | undefined;
  /** Ends the wait, and aborts the hold's signal. */
  signal?: AbortSignal | undefined;
}

export interface Hold {
  /** Rises with every grant, so have the database refuse an older one. Of several keys, the first's in sorted order. */
  readonly fence: number;
  readonly fences: ReadonlyMap<string, number>;
  /** `host:pid:random`, as LOCK.INFO shows it. */
  readonly token: string;
  /** Aborts when the lock is lost. */
  readonly signal: AbortSignal;
}

/** Runs `work` under a lock on all the keys, which is renewed. Rejects with LockBusyError or LockLostError. */
export async function withLock<T>(
  redis: RedisClient,
  keys: string | readonly string[],
  work: (hold: Hold) => T | PromiseLike<T>,
  { ttlMs = 10_000, waitMs = 0, read = false, permits, signal, ...others }: LockOptions = {},
): Promise<T> {
  const session = sessionOf(redis);
  checkNoOthers(others);
  checkFunction("work", work);
  checkWhole("ttlMs", ttlMs, 1, LONGEST_TIMER_MS);
  if (read && permits !== undefined) throw new TypeError("a lock takes read or permits, not both");
  const mode = read
    ? ["READ"]
    : permits === undefined
      ? []
      : ["PERMITS", `${checkWhole("permits", permits, 1, 1e9)}`];
  // One order in all processes and languages, so that two callers cannot each hold what the other waits for.
  const names = [...new Set(typeof keys === "string" ? [keys] : checkList("keys", keys))]
    .map((name) => ({ name, key: session.prefixed("a key", name) }))
    .toSorted((a, b) => Buffer.compare(Buffer.from(a.key), Buffer.from(b.key)));
  if (!names.length) throw new RangeError("a lock needs a key");

  const token = `${PROCESS}:${randomUUID()}`;
  const renewer = new Renewer(session.router, token, ttlMs);
  const stopped = signal ? AbortSignal.any([signal, renewer.lost]) : renewer.lost;
  const claim = { session, renewer, ttlMs, signal: stopped, deadline: performance.now() + checkWait(waitMs) };
  const fences = new Map<string, number>();
  try {
    for (const { name, key } of names) {
      const fence = await takeInTurn(claim, key, ["LOCK.ACQUIRE", key, token, `${ttlMs}`, ...mode]);
      if (!fence) throw new LockBusyError(`the lock on ${quoted(key)} was not granted in ${waitMs} ms`);
      fences.set(name, fence);
    }
    stopped.throwIfAborted();
    return await work({ fence: fences.values().next().value!, fences, token, signal: stopped });
  } finally {
    await renewer.release();
    renewer.lost.throwIfAborted();
  }
}

interface Claim extends Patience {
  readonly session: Session;
  readonly renewer: Renewer;
  readonly ttlMs: number;
}

/** Only the first of this process's callers waits in the server's queue, as that takes a connection. */
async function takeInTurn(claim: Claim, key: string, acquire: Words): Promise<number | null> {
  claim.signal?.throwIfAborted();
  const queues = claim.session.lockQueues;
  const queue = timeLeft(claim) ? queues.getOrInsertComputed(key, () => new Gate(1)) : undefined;
  try {
    const fence = await queue?.run(claim, () => take(claim, key, acquire));
    return fence === undefined ? await take(claim, key, acquire) : fence;
  } finally {
    if (queue?.isEmpty && queues.get(key) === queue) queues.delete(key);
  }
}

/** Asking again with the same token changes nothing but the hold's end, so that is always safe. */
async function take(claim: Claim, key: string, acquire: Words): Promise<number | null> {
  try {
    for (;;) {
      let askedAt = performance.now();
      let fence = await claim.session.router.send<number | null>(key, acquire);
      if (!fence && timeLeft(claim)) {
        askedAt = performance.now();
        fence = await wait(claim, key, acquire);
        // The grant came at an unknown time since. After a long wait, asking again starts it afresh.
        if (!fence || performance.now() - askedAt > claim.ttlMs / RENEWALS_PER_TTL) continue;
      }
      if (fence) claim.renewer.confirm(key, askedAt);
      return fence;
    }
  } catch (error) {
    // This ends the token's wait, or a grant in a reply that was never read.
    if (claim.signal?.aborted || error instanceof RedisDownError) void claim.renewer.releaseKey(key);
    throw error;
  }
}

async function wait(claim: Claim, key: string, acquire: Words): Promise<number | null> {
  const { router } = claim.session;
  claim.signal?.throwIfAborted();
  if (!router.serverOf(key)?.hasRoomToWait) return pause(Math.random() * POLL_MS, claim).then(() => null);
  const blocksForMs = Math.ceil(Math.min(timeLeft(claim), LONGEST_TIMER_MS));
  const granting = router.send<number | null>(key, [...acquire, "MAXWAIT", `${blocksForMs}`], {
    blocksForMs,
    once: true,
  });
  try {
    return (await within({ deadline: Infinity, signal: claim.signal }, granting)) ?? null;
  } catch (error) {
    // The next question finds out whether only this connection broke.
    if (hasCode(error, "BROKEN")) return null;
    // The release that ends the wait may overtake it.
    granting.then((fence) => (fence ? claim.renewer.releaseKey(key) : undefined), ignore);
    throw error;
  }
}
