import { RedisDownError, type RedisError, UnavailableError } from "../errors.ts";
import { ignore, quoted, warn } from "../log.ts";
import type { Settings } from "../options.ts";
import type { Words } from "../redis/driver.ts";
import { rulesOutCache } from "../redis/failures.ts";
import type { Delivery } from "../redis/server.ts";
import type { Data } from "../rows.ts";
import type { Session } from "../session.ts";
import { pause, timeLeft, within } from "../waiting.ts";
import { Glances } from "./glances.ts";
import { Line, type Ticket } from "./line.ts";
import type { Caller, Loads } from "./loads.ts";
import { type Round, Rounds } from "./rounds.ts";

export const MAX_UNDECODABLE = 3;
const LEASE = ["LEASE", "1000", "KEEPALIVE", "30000"];
const BREAKER = ["BREAKER", "5", "1000"];
const ROUND_MS = 1000;
const REFRESH_PAUSE_MS = 30;
const MAX_ASKING_KEYS = 100;

/** The reply of CACHE.GETOREXPIRE or CACHE.GET, or `out` with the reason why Redis cannot be used for the key. */
export interface Answer {
  readonly status:
    "hit" | "stale" | "refresh" | "load" | "absent" | "wait" | "queued" | "failed" | "miss" | "out";
  readonly data: Data;
  readonly lease: number | null;
  readonly ms: number;
  readonly reason?: RedisError;
}

/** How a wait can end, besides running out of time. */
type Outcome = Data | "out";

const out = (reason: RedisError): Answer => ({ status: "out", data: null, lease: null, ms: 0, reason });
const OWED = out(new RedisDownError("TRYAGAIN", "a purge of the key has not been delivered yet"));

export const failing = (key: string): UnavailableError =>
  new UnavailableError(`${quoted(key)} has no value, and its loads or its group's are failing`);

/** Reads, waits for and refreshes single keys. */
export class Reads {
  readonly #session: Session;
  readonly #settings: Settings;
  readonly #loads: Loads;
  readonly #glances: Glances;
  readonly #line: Line;
  readonly #rounds = new Rounds<Outcome>();
  #grouped: string[] = [];
  #groupedForShards = 0;

  constructor(session: Session, settings: Settings, loads: Loads) {
    this.#session = session;
    this.#settings = settings;
    this.#loads = loads;
    this.#glances = new Glances(session);
    // A key stays admitted while it is loaded.
    this.#line = new Line(settings.maxLoads + MAX_ASKING_KEYS);
  }

  async get(key: string, caller: Caller, options?: string[]): Promise<unknown> {
    for (let undecodable = 0; undecodable < MAX_UNDECODABLE; undecodable++) {
      // With no glance the command must go out at once, so that the next read finds the connection busy.
      const glance = this.#glances.glance(key);
      let data = glance && (await glance);
      if (data === undefined) {
        const answer = await this.ask(key, caller, options);
        data = answer.status === "hit" ? answer.data : await this.#resolve(key, answer, caller);
      }
      if (!data) return null;
      try {
        return this.#settings.codec.decode(data);
      } catch (error) {
        await this.discard(key, data, error);
      }
    }
    // Another program keeps storing what this one cannot read.
    const data = (await this.#loads.withoutRedis([key], caller)).get(key);
    return data ? this.#settings.codec.decode(data) : null;
  }

  async refresh(key: string, caller: Caller): Promise<void> {
    using ticket = this.joinLine(key, caller);
    if (ticket) await within(caller, ticket.admitted);
    for (let isFirst = true; isFirst || timeLeft(caller); isFirst = false) {
      const { status, lease, ms, reason } = await this.ask(key, caller, ["REFRESH"]);
      if (reason) throw reason;
      if (status === "failed") throw failing(key);
      if (lease) {
        if ((await this.#loads.fill(new Map([[key, lease]]), caller)).wereStored) return;
      } else if (status === "absent") {
        // An absent mark gives no lease. A settle time would cut the life of the new value.
        await this.#session.router.send(key, ["CACHE.PURGE", key]);
      } else {
        await pause(status === "wait" ? ms : Math.random() * REFRESH_PAUSE_MS, caller);
      }
    }
    throw new UnavailableError(`${quoted(key)} could not be refreshed in ${this.#settings.waitMs} ms`);
  }

  ask(key: string, caller: Caller, options: string[] = [], delivery?: Delivery): Promise<Answer> {
    // A nested read takes no place, as its outer load has one.
    const command = (shards: number): Words => [
      "CACHE.GETOREXPIRE",
      key,
      ...(caller.isNested ? LEASE : this.#limits(shards)),
      ...options,
    ];
    return this.#send(key, command, delivery);
  }

  /** Waits together with this process's other callers of the key. Gives undefined when time is up. */
  async wait(key: string, caller: Caller, pauseMs: number): Promise<Outcome | undefined> {
    using ticket = this.joinLine(key, caller);
    const lead = async (round: Round) => {
      const answer =
        (await this.peekUnlessAdmitted(key, caller, ticket, round)) ??
        (await this.#askAgain(key, caller, pauseMs, round));
      round.close();
      if (answer.status === "wait") pauseMs = answer.ms || pauseMs;
      return this.#actOn(key, answer, caller);
    };
    while (timeLeft(caller)) {
      // An outer read may be waiting for the very place that a nested one's loader holds.
      const outcome = await this.#rounds.share(`${caller.isNested} ${key}`, caller, lead);
      if (outcome !== undefined) return outcome;
    }
    return undefined;
  }

  /** A nested read stays out of the line, where its outer load may be holding things up. */
  joinLine(key: string, caller: Caller): Ticket | undefined {
    return caller.isNested ? undefined : this.#line.join(key);
  }

  /** Gives undefined once the key may ask. Until then it takes no turn, but looks each second for another's load. */
  async peekUnlessAdmitted(
    key: string,
    caller: Caller,
    ticket: Ticket | undefined,
    round?: Round,
  ): Promise<Answer | undefined> {
    if (!ticket || (await pause(ROUND_MS, caller, ticket.admitted))) return undefined;
    round?.start();
    const answer = await this.#send(key, () => ["CACHE.GET", key]);
    return answer.status === "miss" ? { ...answer, status: "wait" } : answer;
  }

  /** What a caller gets whose time is up. */
  async giveUp(keys: string[], caller: Caller) {
    if (caller.isNested) return this.#loads.unstored(keys, caller);
    throw new UnavailableError(`${quoted(keys[0])} was not loaded in ${this.#settings.waitMs} ms`);
  }

  canDecode(data: Data): boolean {
    try {
      if (data) this.#settings.codec.decode(data);
      return true;
    } catch {
      return false;
    }
  }

  /** Purges the key only if it still has that value, so that many readers cause one load. */
  async discard(key: string, data: Buffer, reason: unknown): Promise<void> {
    warn(`the value of ${quoted(key)} cannot be decoded, and is loaded again`, reason);
    try {
      await this.#session.router.send(key, ["CACHE.PURGE", key, "IFEQ", data]);
    } catch (error) {
      if (!rulesOutCache(error)) throw error;
    }
  }

  async #send(key: string, command: (shards: number) => Words, delivery?: Delivery): Promise<Answer> {
    const { router, purges } = this.#session;
    try {
      if (!router.shards) await router.discover();
      if (purges.isOwed(key)) return OWED;
      const [status, data, lease, ms] = await router.send<[Buffer | string, Data, number | null, number]>(
        key,
        command(router.shards),
        delivery,
      );
      return { status: status.toString() as Answer["status"], data, lease, ms };
    } catch (error) {
      if (rulesOutCache(error)) return out(error);
      throw error;
    }
  }

  #limits(shards: number): string[] {
    if (shards !== this.#groupedForShards) {
      const { group, maxLoads } = this.#settings;
      this.#grouped = [...LEASE, "GROUP", group, `${Math.max(1, Math.floor(maxLoads / shards))}`, ...BREAKER];
      this.#groupedForShards = shards;
    }
    return this.#grouped;
  }

  async #resolve(key: string, answer: Answer, caller: Caller): Promise<Data | undefined> {
    const outcome = await (answer.status === "wait"
      ? this.wait(key, caller, answer.ms)
      : this.#actOn(key, answer, caller));
    if (outcome === "out") return (await this.#loads.withoutRedis([key], caller)).get(key);
    return outcome === undefined ? (await this.giveUp([key], caller)).get(key) : outcome;
  }

  async #actOn(key: string, { status, data, lease }: Answer, caller: Caller): Promise<Outcome | undefined> {
    if (status === "failed") throw failing(key);
    if (status === "wait") return undefined;
    if (status === "out") return "out";
    if (!lease) return data;
    const leases = new Map([[key, lease]]);
    if (status === "load") return (await this.#loads.fill(leases, caller)).found.get(key);
    // The purge of an undecodable value would void the lease, and waste its query.
    if (this.canDecode(data)) this.#loads.fillLater(leases, caller);
    else await this.#loads.handBack(leases);
    return data;
  }

  async #askAgain(key: string, caller: Caller, pauseMs: number, round: Round): Promise<Answer> {
    caller.signal?.throwIfAborted();
    if (!this.#session.router.serverOf(key)?.hasRoomToWait) {
      await pause(pauseMs, caller);
      round.start();
      return this.ask(key, caller);
    }
    const blocksForMs = Math.ceil(Math.min(ROUND_MS, timeLeft(caller)));
    round.start();
    const asking = this.ask(key, caller, ["MAXWAIT", `${blocksForMs}`], { blocksForMs });
    try {
      await within({ deadline: Infinity, signal: caller.signal }, asking);
    } catch (error) {
      asking.then(({ lease }) => (lease ? this.#loads.handBack(new Map([[key, lease]])) : undefined), ignore);
      throw error;
    }
    return asking;
  }
}
