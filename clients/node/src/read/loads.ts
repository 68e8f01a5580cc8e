import { UnavailableError } from "../errors.ts";
import { ignore, quoted, warn } from "../log.ts";
import type { Settings } from "../options.ts";
import { rulesOutCache } from "../redis/failures.ts";
import { type Data, encodeRow } from "../rows.ts";
import type { Session } from "../session.ts";
import { Gate, type Patience, timeLeft } from "../waiting.ts";
import { asLoader, outsideLoaders } from "./nesting.ts";
import { meansOutage } from "./outages.ts";
import { Rounds } from "./rounds.ts";

/** One call of the application. */
export interface Caller extends Patience {
  /** Gives a row for each key, in their order. */
  readonly query: (keys: string[], signal: AbortSignal | undefined) => Promise<unknown[]>;
  readonly isNested: boolean;
  readonly beganAt: number;
}

export type Leases = Map<string, number>;
export type Found = Map<string, Data>;

const HAND_BACK = ["BACKOFF", "0"];

/** Runs loaders: under leases, in the background, or without Redis. */
export class Loads {
  readonly #session: Session;
  readonly #settings: Settings;
  readonly #refreshes = new Set<Promise<void>>();
  readonly #outagePlaces: Gate;
  readonly #outageRounds = new Rounds<Found | UnavailableError>();
  #isClosing = false;

  constructor(session: Session, settings: Settings) {
    this.#session = session;
    this.#settings = settings;
    this.#outagePlaces = new Gate(settings.outageLoads);
  }

  /** Runs one query and ends all the leases, whatever happens. */
  async fill(leases: Leases, caller: Caller): Promise<{ found: Found; wereStored: boolean }> {
    let rows: unknown[];
    try {
      rows = await this.#query([...leases.keys()], caller);
    } catch (error) {
      let options = HAND_BACK;
      try {
        if (!caller.signal?.aborted) options = meansOutage(error, this.#settings.isOutage) ? [] : ["KEYONLY"];
      } catch (mistake) {
        options = ["KEYONLY"];
        warn("isOutage threw", mistake);
      }
      await this.#fail(leases, options);
      throw error;
    }

    const found: Found = new Map();
    const faults: unknown[] = [];
    const store = async ([key, lease]: [string, number], index: number) => {
      try {
        const { data, words } = this.#encode(key, rows[index]);
        found.set(key, data);
        // An answer of 0 is normal: the row changed meanwhile, and the next reader loads it again.
        return await this.#session.router.send(key, [
          data ? "CACHE.FILL" : "CACHE.ABSENT",
          key,
          `${lease}`,
          ...words,
        ]);
      } catch (error) {
        // The row is good although Redis is down. But NOPERM, say, must not pass for a cold cache.
        if (!rulesOutCache(error)) faults.push(error);
        return this.#fail(new Map([[key, lease]]), rulesOutCache(error) ? HAND_BACK : ["KEYONLY"]);
      }
    };
    const replies = await Promise.all([...leases].map(store));
    if (faults.length) throw faults[0];
    return { found, wereStored: replies.every((reply) => reply === 1) };
  }

  fillLater(leases: Leases, caller: Caller): void {
    if (!this.tryInBackground(caller, (detached) => this.fill(leases, detached))) void this.handBack(leases);
  }

  /** Starts a refresh that outlives its caller, unless too many are running. */
  tryInBackground(caller: Caller, refresh: (detached: Caller) => Promise<unknown>): boolean {
    if (this.#isClosing || this.#refreshes.size >= this.#settings.maxRefreshes) return false;
    const running: Promise<void> = outsideLoaders(() =>
      refresh({ ...caller, signal: undefined, isNested: false }),
    )
      .then(ignore, (error: unknown) => warn("a background refresh failed", error))
      .finally(() => this.#refreshes.delete(running));
    this.#refreshes.add(running);
    return true;
  }

  handBack(leases: Leases): Promise<void> {
    return this.#fail(leases, HAND_BACK);
  }

  async unstored(keys: string[], caller: Caller): Promise<Found> {
    const rows = await this.#query(keys, caller);
    return new Map(keys.map((key, index) => [key, this.#encode(key, rows[index]).data]));
  }

  /** Loads under this process's small cap, with one query for the same keys at a time. */
  async withoutRedis(keys: string[], caller: Caller): Promise<Found> {
    if (caller.isNested) return this.unstored(keys, caller);
    do {
      let ownFailure: { error: unknown } | undefined;
      const outcome = await this.#outageRounds.share(JSON.stringify(keys), caller, (round) =>
        this.#outagePlaces.run(caller, () => {
          round.start();
          return this.unstored(keys, caller).catch((error: unknown) => {
            if (caller.signal?.aborted) throw error;
            ownFailure = { error };
            return new UnavailableError(`the load of ${quoted(keys[0])} failed`, { cause: error });
          });
        }),
      );
      if (ownFailure) throw ownFailure.error;
      if (outcome instanceof Error) throw outcome;
      if (outcome) return outcome;
    } while (timeLeft(caller));
    throw new UnavailableError(
      `Redis is out of use, and the database had no place for ${quoted(keys[0])} in time`,
    );
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    await Promise.all(this.#refreshes);
  }

  #query(keys: string[], { query, signal }: Caller): Promise<unknown[]> {
    signal?.throwIfAborted();
    return asLoader(this.#session, keys, () => query(keys, signal));
  }

  #encode(key: string, row: unknown) {
    return encodeRow(key, row, this.#settings, this.#session.router.driver.prefix);
  }

  /** If this gets no answer, the leases end with their connections. */
  async #fail(leases: Leases, options: string[]): Promise<void> {
    const { router } = this.#session;
    await Promise.allSettled(
      [...leases].map(([key, lease]) => router.send(key, ["CACHE.FAIL", key, `${lease}`, ...options])),
    );
  }
}
