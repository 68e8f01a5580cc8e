import { checkFunction, checkList, checkNoOthers } from "./checks.ts";
import { RedisDownError } from "./errors.ts";
import { type FilterOptions, type Id, type IdFilter, idText, KeptFilter } from "./filters.ts";
import { ignore, quoted, warn } from "./log.ts";
import { type CacheOptions, type Settings, settingsOf } from "./options.ts";
import type { Purge } from "./purges.ts";
import { type Caller, Loads } from "./read/loads.ts";
import { isNested, outsideLoaders } from "./read/nesting.ts";
import { Pages } from "./read/pages.ts";
import { Reads } from "./read/reads.ts";
import { tick } from "./read/rounds.ts";
import { hasCode } from "./redis/failures.ts";
import { encodeRow, type Row } from "./rows.ts";
import { type RedisClient, type Session, sessionOf } from "./session.ts";

const NESTED_WAIT_MS = 1000;

/** Reads a row. It gets the caller's signal, except in a background refresh. */
export type Load<Value> = (signal?: AbortSignal) => Row<Value> | PromiseLike<Row<Value>>;
/** Rows by their keys. A key that is left out has no row. */
export type Rows<Value> = ReadonlyMap<string, Row<Value>> | Readonly<Record<string, Row<Value>>>;
export type LoadMany<Value> = (
  keys: string[],
  signal?: AbortSignal,
) => Rows<Value> | PromiseLike<Rows<Value>>;

/** A value has its codec's type or, where the codec takes any, its loader's. */
export type Got<Value, Loaded> = (unknown extends Value ? Loaded : Value) | null;

export interface ReadOptions {
  /** Ends a wait at once. A lease goes to the next reader as soon as the loader has stopped. */
  signal?: AbortSignal | undefined;
}

export interface GetOptions extends ReadOptions {
  /** Gives "no such row" without a load if this filter lacks `id`. */
  filter?: IdFilter | undefined;
  id?: Id | undefined;
}

export interface PurgeOptions {
  /** Leaves a value that has a stale window to be served while it is reloaded. */
  soft?: boolean | undefined;
}

/** The rows of one database. The methods are bound, so they can be taken apart. */
export class Cache<Value> implements AsyncDisposable {
  readonly #redis: RedisClient;
  readonly #session: Session;
  readonly #settings: Settings;
  readonly #loads: Loads;
  readonly #reads: Reads;
  readonly #pages: Pages;
  readonly #keepers: Promise<void>[] = [];
  readonly #stopKeepers = new AbortController();
  #closing: Promise<void> | undefined;
  #isClosed = false;

  constructor(redis: RedisClient, options: CacheOptions<Value>) {
    const settings = (this.#settings = settingsOf(options));
    const session = (this.#session = sessionOf(redis));
    this.#redis = redis;
    this.#loads = new Loads(session, settings);
    this.#reads = new Reads(session, settings, this.#loads);
    this.#pages = new Pages(session, settings.codec, this.#loads, this.#reads);
    session.addCache(settings.timeoutMs, settings.maxKeptPurges);
  }

  /** The value, or null for "no such row". Rejects with the loader's own error, or with UnavailableError. */
  readonly getOrLoad = async <T extends Value>(
    key: string,
    load: Load<T>,
    { signal, filter, id, ...others }: GetOptions = {},
  ): Promise<Got<Value, T>> => {
    checkNoOthers(others);
    const name = this.#prefixed("a key", key);
    const caller = this.#caller([name], load, async (_, stop) => [await load(stop)], signal);
    const isFiltered = filter !== undefined || id !== undefined;
    return (await (isFiltered
      ? this.#getFiltered(name, caller, filter, id)
      : this.#reads.get(name, caller))) as Got<Value, T>;
  };

  /** A value or null for each key, in their order. `load` gets the keys that are to be loaded. */
  readonly getOrLoadMany = async <T extends Value>(
    keys: readonly string[],
    load: LoadMany<T>,
    { signal, ...others }: ReadOptions = {},
  ): Promise<Got<Value, T>[]> => {
    checkNoOthers(others);
    const names = Array.from(checkList("keys", keys), (key) => this.#prefixed("a key", key));
    const query: Caller["query"] = async (missing, stop) => {
      const asked = missing.map((name) => name.slice(this.#session.router.driver.prefix.length));
      return inOrder(asked, await load([...asked], stop));
    };
    return (await this.#pages.get(names, this.#caller(names, load, query, signal))) as Got<Value, T>[];
  };

  /** Resolves when the key has been reloaded by a load that began after this call. */
  readonly refresh = async (
    key: string,
    load: Load<Value>,
    { signal, ...others }: ReadOptions = {},
  ): Promise<void> => {
    checkNoOthers(others);
    const name = this.#prefixed("a key", key);
    await this.#reads.refresh(
      name,
      this.#caller([name], load, async (_, stop) => [await load(stop)], signal),
    );
  };

  /** Stores a row after its commit. Whatever keeps it out, the old value is purged. */
  readonly put = async (key: string, row: Row<Value>): Promise<void> => {
    const { router, purges } = this.#session;
    const purge = this.#purge("key", key);
    try {
      const { data, words } = encodeRow(purge.name, row, this.#settings, router.driver.prefix);
      if (data) {
        await router.send(purge.name, ["CACHE.SET", purge.name, ...words, "SETTLE", `${purge.settleMs}`]);
        return;
      }
    } catch (error) {
      if (!hasCode(error, "OOM")) {
        if (error instanceof RedisDownError) purges.keep([purge]);
        else await purges.purgeKey(purge).catch(ignore);
        throw error;
      }
      warn(`Redis has no memory for ${quoted(purge.name)}, so the key is purged`);
    }
    await purges.purgeKey(purge);
  };

  /** Call it after the commit. A purge that gets no answer rejects, and is delivered later. */
  readonly purge = async (key: string, options?: PurgeOptions): Promise<void> => {
    await this.#session.purges.purgeKey(this.#purge("key", key, options));
  };

  /** Purges every key that has one of the tags. */
  readonly purgeTags = async (tags: readonly string[], options?: PurgeOptions): Promise<void> => {
    const purges = Array.from(checkList("tags", tags), (tag) => this.#purge("tag", tag, options));
    if (purges.length) await this.#session.purges.purgeEverywhere(purges);
  };

  /** Removes the cache entries whose keys start with `prefix`, and no other keys. */
  readonly clear = async (prefix: string): Promise<void> => {
    await this.#session.purges.purgeEverywhere([this.#purge("prefix", prefix)]);
  };

  /** Keeps a filter of a table's ids built and trusted, until the cache is closed. */
  readonly keepFilter = (name: string, options: FilterOptions): IdFilter => {
    this.#checkOpen();
    const filter = new KeptFilter(this.#redis, name, options);
    this.#keepers.push(outsideLoaders(() => filter.keep(this.#stopKeepers.signal)));
    return filter;
  };

  /** Waits for background refreshes, and tries undelivered purges once more. The Redis client stays open. */
  readonly close = (): Promise<void> => (this.#closing ??= this.#close());

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** How many undelivered purges were given up, in all caches on this Redis client. */
  get droppedPurges(): number {
    return this.#session.purges.dropped;
  }

  async #getFiltered(
    key: string,
    caller: Caller,
    filter: IdFilter | undefined,
    id: Id | undefined,
  ): Promise<unknown> {
    if (!(filter instanceof KeptFilter && filter.isOn(this.#redis))) {
      throw new TypeError("filter must come from keepFilter, on the same Redis client");
    }
    const item = idText("id", id);
    if (!this.#session.router.driver.isCluster)
      return this.#reads.get(key, caller, ["FILTER", filter.key, item]);
    const [seen] = await this.#pages.look([key]);
    if (seen instanceof Buffer) {
      try {
        return this.#settings.codec.decode(seen);
      } catch {
        // The usual read purges it.
      }
    }
    return seen === null && (await filter.rulesOut(item)) ? null : this.#reads.get(key, caller);
  }

  #caller(keys: string[], load: unknown, query: Caller["query"], signal: AbortSignal | undefined): Caller {
    checkFunction("load", load);
    signal?.throwIfAborted();
    const nested = isNested(this.#session, keys);
    const waitMs = nested ? Math.min(this.#settings.waitMs, NESTED_WAIT_MS) : this.#settings.waitMs;
    return { query, signal, isNested: nested, beganAt: tick(), deadline: performance.now() + waitMs };
  }

  #purge(kind: Purge["kind"], name: string, { soft = false, ...others }: PurgeOptions = {}): Purge {
    checkNoOthers(others);
    return { kind, name: this.#prefixed(`a ${kind}`, name), isSoft: soft, settleMs: this.#settings.settleMs };
  }

  #prefixed(what: string, name: string): string {
    this.#checkOpen();
    return this.#session.prefixed(what, name);
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new Error("the cache is closed");
  }

  async #close(): Promise<void> {
    this.#stopKeepers.abort();
    // Until they end, their loaders may read other keys.
    await Promise.all([this.#loads.close(), ...this.#keepers]);
    this.#isClosed = true;
    await this.#session.removeCache();
  }
}

/** Rows under other names, such as bare ids, would have every key cached as "no such row". */
function inOrder(keys: string[], rows: unknown): unknown[] {
  const isRecord =
    typeof rows === "object" &&
    rows !== null &&
    [null, Object.prototype].includes(Object.getPrototypeOf(rows));
  const byKey: unknown = isRecord ? new Map(Object.entries(rows)) : rows;
  if (!(byKey instanceof Map))
    throw new TypeError("the loader of a page must give a Map or a plain object of rows by key");
  for (const stray of new Set<unknown>(byKey.keys()).difference(new Set(keys))) {
    throw new TypeError(`the loader of a page gave a row for ${quoted(stray)}, which is not one of its keys`);
  }
  return keys.map((key): unknown => byKey.get(key));
}

/** Makes a cache with the connection settings of the application's node-redis or ioredis client. */
export function createCache<Value = string>(
  redis: RedisClient,
  options: CacheOptions<Value> = {},
): Cache<Value> {
  return new Cache(redis, options);
}
