import { randomUUID } from "node:crypto";

import slotOf from "cluster-key-slot";

import type { Codec } from "../codecs.ts";
import { hasCode, rulesOutCache } from "../redis/failures.ts";
import type { Data } from "../rows.ts";
import type { Session } from "../session.ts";
import { pause, timeLeft } from "../waiting.ts";
import type { Caller, Found, Leases, Loads } from "./loads.ts";
import { type Answer, failing, MAX_UNDECODABLE, type Reads } from "./reads.ts";

/** An element of CACHE.MGET's reply, or `out` if Redis cannot be used for the key. */
type Seen = Data | [status: unknown, data: Data] | "out";

/** How far the reading of a page's misses and due keys has got. */
class Page {
  readonly found: Found = new Map();
  /** Keys that are still to be asked for, with their last answer. */
  readonly pending = new Map<string, Answer | undefined>();
  readonly out = new Set<string>();
  readonly failures: unknown[] = [];
  leases: Leases = new Map();

  add(found: Found): void {
    for (const [key, data] of found) this.found.set(key, data);
  }

  note(key: string, answer: Answer): void {
    const { status, data, lease } = answer;
    this.pending.delete(key);
    if (lease) this.leases.set(key, lease);
    if (data || status === "absent") this.found.set(key, data);
    if (lease || this.found.has(key)) return;
    if (status === "out") this.out.add(key);
    else if (status === "failed") this.failures.push(failing(key));
    else this.pending.set(key, answer);
  }
}

const newBatch = (caller: Caller) => (caller.isNested ? [] : ["BATCH", randomUUID()]);

/** Reads many keys in one round trip, and loads their misses with one query. */
export class Pages {
  readonly #session: Session;
  readonly #codec: Codec<unknown>;
  readonly #loads: Loads;
  readonly #reads: Reads;

  constructor(session: Session, codec: Codec<unknown>, loads: Loads, reads: Reads) {
    this.#session = session;
    this.#codec = codec;
    this.#loads = loads;
    this.#reads = reads;
  }

  async get(keys: string[], caller: Caller, attempt = 0): Promise<unknown[]> {
    if (attempt === MAX_UNDECODABLE) {
      const found = await this.#loads.withoutRedis([...new Set(keys)], caller);
      return keys.map((key) => found.get(key)).map((data) => (data ? this.#codec.decode(data) : null));
    }
    const seen = await this.look(keys);
    const page = seen.every((each) => each instanceof Buffer)
      ? (seen as Data[])
      : await this.#complete(keys, seen, caller);

    const undecodable: { index: number; key: string; discarding: Promise<void> }[] = [];
    const values = keys.map((key, index) => {
      const data = page[index];
      if (!data) return null;
      try {
        return this.#codec.decode(data);
      } catch (error) {
        undecodable.push({ index, key, discarding: this.#reads.discard(key, data, error) });
        return null;
      }
    });
    if (undecodable.length) {
      await Promise.all(undecodable.map(({ discarding }) => discarding));
      const reloaded = await this.get(
        undecodable.map(({ key }) => key),
        caller,
        attempt + 1,
      );
      for (const [position, { index }] of undecodable.entries()) values[index] = reloaded[position];
    }
    return values;
  }

  /** What Redis has for each key, without taking a lease. */
  async look(keys: string[]): Promise<Seen[]> {
    if (!this.#session.router.driver.isCluster) return this.#lookInSlot(keys);
    const seen = new Map<string, Seen | undefined>();
    const lookAt = async (part: string[]) => {
      const elements = await this.#lookInSlot(part);
      part.forEach((key, index) => seen.set(key, elements[index]));
    };
    await Promise.all(
      Map.groupBy(keys, (key) => slotOf(key))
        .values()
        .map(lookAt),
    );
    return keys.map((key) => seen.get(key) ?? null);
  }

  async #lookInSlot(keys: string[]): Promise<Seen[]> {
    const { router, purges } = this.#session;
    const [first] = keys;
    if (first === undefined) return [];
    // As misses, the keys are asked for one by one, which tells those with an undelivered purge apart.
    if (keys.some((key) => purges.isOwed(key))) return keys.map(() => null);
    try {
      return await router.send<Seen[]>(first, ["CACHE.MGET", ...keys]);
    } catch (error) {
      if (rulesOutCache(error)) return keys.map(() => "out");
      // Their slot is moving.
      if (hasCode(error, "TRYAGAIN")) return keys.map(() => null);
      throw error;
    }
  }

  async #complete(keys: string[], seen: Seen[], caller: Caller): Promise<Data[]> {
    const page = new Page();
    let hasMisses = false;
    for (const [index, key] of keys.entries()) {
      const element = seen[index];
      if (element === "out") {
        page.out.add(key);
      } else if (Array.isArray(element)) {
        const [, data] = element;
        page.found.set(key, data);
        if (data && this.#reads.canDecode(data)) page.pending.set(key, undefined);
      } else if (element) {
        page.found.set(key, element);
      } else {
        page.pending.set(key, undefined);
        hasMisses = true;
      }
    }
    if (hasMisses) await this.#loadMisses(page, caller);
    else if (page.pending.size) this.#refreshLater([...page.pending.keys()], caller);
    if (page.out.size) page.add(await this.#loads.withoutRedis([...page.out], caller));
    return keys.map((key) => page.found.get(key) ?? null);
  }

  async #loadMisses(page: Page, caller: Caller): Promise<void> {
    let batch = newBatch(caller);
    while (page.pending.size || page.leases.size) {
      await this.#ask(page, caller, batch);
      const { leases } = page;
      const hasMissToLoad = leases.keys().some((key) => !page.found.has(key));
      if (leases.size) {
        page.leases = new Map();
        batch = newBatch(caller);
        if (hasMissToLoad) page.add((await this.#loads.fill(leases, caller)).found);
        else this.#loads.fillLater(leases, caller);
      }
      if (page.failures.length) throw page.failures[0];
      // Pages overlap, so one that waited with a lease could be waiting for its own waiter.
      if (!hasMissToLoad && page.pending.size && !(await this.#waitForOne(page, caller, batch))) {
        return page.add(await this.#reads.giveUp([...page.pending.keys()], caller));
      }
    }
  }

  async #ask(page: Page, caller: Caller, batch: string[]): Promise<void> {
    // No failure may cut this short, or the other keys' leases would never be ended.
    const ask = (key: string) =>
      this.#reads.ask(key, caller, batch).then(
        (answer) => page.note(key, answer),
        (error: unknown) => page.failures.push(error),
      );
    await Promise.all([...page.pending.keys()].map(ask));
  }

  /** Repeats a single key until the others are worth asking for. False if time ran out. */
  async #waitForOne(page: Page, caller: Caller, batch: string[]): Promise<boolean> {
    const pending = [...page.pending];
    let [key, answer] = pending.find(([, last]) => last?.status === "queued") ?? pending[0]!;
    if (answer?.status === "wait") {
      const outcome = await this.#reads.wait(key, caller, answer.ms);
      if (outcome === undefined) return false;
      if (outcome !== "out")
        page.note(key, { status: outcome ? "hit" : "absent", data: outcome, lease: null, ms: 0 });
      return true;
    }
    // The turn is the batch's, so one key keeps it for all.
    using ticket = this.#reads.joinLine(batch.join(), caller);
    while (answer?.status === "queued") {
      if (!timeLeft(caller)) return false;
      const peeked = await this.#reads.peekUnlessAdmitted(key, caller, ticket);
      if (peeked?.status === "wait") continue;
      if (peeked) break;
      await pause(answer.ms, caller);
      answer = await this.#reads.ask(key, caller, batch);
      page.note(key, answer);
    }
    if (page.failures.length) throw page.failures[0];
    return true;
  }

  #refreshLater(keys: string[], caller: Caller): void {
    this.#loads.tryInBackground(caller, async (detached) => {
      const page = new Page();
      for (const key of keys) page.pending.set(key, undefined);
      await this.#ask(page, detached, newBatch(detached));
      if (page.leases.size) await this.#loads.fill(page.leases, detached);
    });
  }
}
