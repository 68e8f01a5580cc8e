import { setTimeout as sleep } from "node:timers/promises";

import {
  checkFunction,
  checkList,
  checkNoOthers,
  checkText,
  checkWhole,
  LONGEST_TIMER_MS,
} from "./checks.ts";
import { LockBusyError, RedisDownError, RedisError } from "./errors.ts";
import { withLock } from "./locks.ts";
import { ignore, quoted, warn } from "./log.ts";
import { asRedisError, rulesOutCache } from "./redis/failures.ts";
import type { Router } from "./redis/router.ts";
import { type RedisClient, sessionOf } from "./session.ts";
import { within } from "./waiting.ts";

const LOOK_EVERY_MS = 1000;
const MOVE_MARK_EVERY_MS = 60_000;
const MAX_RETRY_MS = 30_000;
const IDS_PER_COMMAND = 1000;

const INFO = `
local function info()
  local flat, map = redis.call('CACHE.INFO', KEYS[1]) or {}, {}
  for i = 1, #flat, 2 do map[flat[i]] = flat[i + 1] end
  return map
end
`;
const RULES_OUT = `${INFO}return info().trusted == 1 and redis.call('CW.BF.EXISTS', KEYS[1], ARGV[1]) == 0`;
// A builder that was paused past its lock must not remove or trust its successor's filter.
const RESERVE = `${INFO}
local old = info()
if old.trusted == 1 or old.mark then return redis.error_reply('ERR another builder has made the filter') end
redis.call('UNLINK', KEYS[1])
redis.call('CW.BF.RESERVE', KEYS[1], ARGV[1], ARGV[2])
return info().epoch`;
const TRUST = `${INFO}
local now = info()
if now.epoch ~= tonumber(ARGV[1]) then return redis.error_reply('ERR the filter may have lost an id meanwhile') end
local words = ARGV[2] and {'MARK', ARGV[2]} or {}
if now.mark then return redis.call('CACHE.TRUST', KEYS[1], 'EPOCH', ARGV[1], unpack(words)) end
return redis.call('CACHE.TRUST', KEYS[1], unpack(words))`;

export type Id = string | number | bigint;

export interface FilterOptions {
  /** How many ids to make room for. The filter grows past it. */
  capacity: number;
  /** The share of unknown ids that still reach the database. Default: 0.001. */
  errorRate?: number | undefined;
  /** The next ids after a mark (null: from the start) and the mark of the last of them; no ids at the end. */
  idsAfter: (mark: string | null, signal: AbortSignal) => IdPage | PromiseLike<IdPage>;
  /** Resolves when the inserts that are open now have ended. Default: a pause of `longestInsertMs`. */
  waitForInserts?: ((signal: AbortSignal) => unknown) | undefined;
  /** The longest transaction that inserts a row. Default: 30,000. */
  longestInsertMs?: number | undefined;
}

export interface IdPage {
  ids: readonly Id[];
  mark?: Id | null | undefined;
}

/** A Bloom filter of a table's ids, which is kept built and trusted. */
export interface IdFilter {
  /** Call it between INSERT and COMMIT, and roll back if it fails. */
  add(...ids: Id[]): Promise<void>;
  /** Whether reads of unknown ids are being kept from the database. */
  isTrusted(): Promise<boolean>;
}

export const idText = (what: string, id: unknown): string =>
  typeof id === "number" || typeof id === "bigint" ? `${id}` : checkText(what, id);

export class KeptFilter implements IdFilter {
  readonly key: string;
  readonly #redis: RedisClient;
  readonly #router: Router;
  readonly #builderLock: string;
  readonly #size: string[];
  readonly #idsAfter: FilterOptions["idsAfter"];
  readonly #waitForInserts: (signal: AbortSignal) => unknown;
  #moveMarkAt = performance.now() + MOVE_MARK_EVERY_MS;

  constructor(redis: RedisClient, name: string, options: FilterOptions) {
    const {
      capacity,
      errorRate = 0.001,
      idsAfter,
      longestInsertMs = 30_000,
      waitForInserts = (signal) => sleep(longestInsertMs, undefined, { signal }),
      ...others
    } = options;
    checkNoOthers(others);
    checkFunction("idsAfter", idsAfter);
    checkFunction("waitForInserts", waitForInserts);
    checkWhole("longestInsertMs", longestInsertMs, 0, LONGEST_TIMER_MS);
    if (!(errorRate > 0 && errorRate < 1))
      throw new RangeError(`errorRate must be between 0 and 1, not ${quoted(errorRate)}`);
    const session = sessionOf(redis);
    this.key = session.prefixed("a filter's name", name);
    this.#redis = redis;
    this.#router = session.router;
    this.#builderLock = `${name}:builder`;
    this.#size = [`${errorRate}`, `${checkWhole("capacity", capacity, 1, 2 ** 30)}`];
    this.#idsAfter = idsAfter;
    this.#waitForInserts = waitForInserts;
  }

  add(...ids: Id[]): Promise<void> {
    return this.#add(ids);
  }

  async isTrusted(): Promise<boolean> {
    return (await this.#info()).isTrusted;
  }

  isOn(redis: RedisClient): boolean {
    return redis === this.#redis;
  }

  /** For a cluster, where the filter is seldom in the key's slot. One that is out of reach rules nothing out. */
  async rulesOut(id: string): Promise<boolean> {
    try {
      return (await this.#router.send(this.key, ["EVAL_RO", RULES_OUT, "1", this.key, id])) === 1;
    } catch (error) {
      if (rulesOutCache(error)) return false;
      throw error;
    }
  }

  async keep(closed: AbortSignal): Promise<void> {
    let pauseMs = LOOK_EVERY_MS;
    while (!closed.aborted) {
      try {
        await this.#tend(closed);
        pauseMs = LOOK_EVERY_MS;
      } catch (error) {
        if (!(closed.aborted || error instanceof LockBusyError || error instanceof RedisDownError)) {
          // Each try may scan the table.
          pauseMs = Math.min(MAX_RETRY_MS, 2 * pauseMs);
          warn(`the filter ${quoted(this.key)} could not be built`, error);
        }
      }
      await sleep(pauseMs, undefined, { ref: false, signal: closed }).catch(ignore);
    }
  }

  async #tend(closed: AbortSignal): Promise<void> {
    if (await this.isTrusted()) {
      if (performance.now() < this.#moveMarkAt) return;
      this.#moveMarkAt = performance.now() + MOVE_MARK_EVERY_MS;
    }
    await withLock(this.#redis, this.#builderLock, ({ signal }) => this.#build(signal), { signal: closed });
  }

  async #build(signal: AbortSignal): Promise<void> {
    const waitForInserts = () => untilAborted(signal, this.#waitForInserts(signal));
    let { isTrusted, mark, epoch } = await this.#info();
    if (!isTrusted) {
      if (mark === null) epoch = await this.#run(RESERVE, ...this.#size);
      await waitForInserts();
    }
    const newest = await this.#addAfter(mark, signal);
    if (!isTrusted) await this.#run(TRUST, epoch);
    // A lower id can commit after a higher one, so the mark passes only rows that were read after a wait.
    if (newest !== null && newest !== mark) {
      await waitForInserts();
      await this.#addAfter(mark, signal);
      await this.#run(TRUST, epoch, newest);
    }
    this.#moveMarkAt = performance.now() + MOVE_MARK_EVERY_MS;
  }

  /** Gives the newest mark. */
  async #addAfter(mark: string | null, signal: AbortSignal): Promise<string | null> {
    for (;;) {
      const page = await untilAborted(signal, this.#idsAfter(mark, signal));
      if (!checkList("the ids from idsAfter", page.ids).length) return mark;
      const last = idText("the mark from idsAfter", page.mark);
      if (last === mark) throw new RangeError(`idsAfter gave ids, but the same mark again: ${quoted(last)}`);
      await this.#add(page.ids);
      mark = last;
    }
  }

  async #add(ids: readonly Id[]): Promise<void> {
    const items = ids.map((id) => idText("an id", id));
    for (let start = 0; start < items.length; start += IDS_PER_COMMAND) {
      const part = items.slice(start, start + IDS_PER_COMMAND);
      try {
        const replies = await this.#router.send<unknown[]>(this.key, [
          "CW.BF.INSERT",
          this.key,
          "NOCREATE",
          "ITEMS",
          ...part,
        ]);
        const refusal = replies.find((reply) => reply instanceof Error);
        if (refusal) throw asRedisError(refusal);
      } catch (error) {
        // A missing filter is left missing. Its builder will wait for this insert, and then read it.
        if (!(error instanceof RedisError && error.message === "ERR not found")) throw error;
      }
    }
  }

  async #info(): Promise<{ isTrusted: boolean; mark: string | null; epoch: string }> {
    const flat =
      (await this.#router.send<(Buffer | number | null)[] | null>(this.key, ["CACHE.INFO", this.key])) ?? [];
    const words = flat.map((word) => word?.toString() ?? null);
    const field = (name: string) => words.find((_, index) => index % 2 && words[index - 1] === name) ?? null;
    if (words.length && field("kind") !== "bloom") {
      throw new TypeError(`${quoted(this.key)} is not a Bloom filter, but of the kind ${field("kind")}`);
    }
    return { isTrusted: field("trusted") === "1", mark: field("mark"), epoch: field("epoch") ?? "0" };
  }

  async #run(script: string, ...args: string[]): Promise<string> {
    return String(await this.#router.send(this.key, ["EVAL", script, "1", this.key, ...args]));
  }
}

const untilAborted = async <T>(signal: AbortSignal, result: T | PromiseLike<T>) =>
  (await within({ deadline: Infinity, signal }, Promise.resolve(result))) as T;
