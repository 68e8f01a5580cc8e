import { setTimeout as sleep } from "node:timers/promises";

import { NoModuleError, RedisDownError } from "./errors.ts";
import { quoted, warn } from "./log.ts";
import { hasCode } from "./redis/failures.ts";
import type { Router } from "./redis/router.ts";
import { RETRY_MS, type Server } from "./redis/server.ts";
import { Gate } from "./waiting.ts";

const ENTRY_TYPE = "cw-entry-";
const TAGS_PER_COMMAND = 10_000;
const LARGE_TAG = { blocksForMs: 60_000 };
const TAG_CONNECTIONS = 8;
const MAX_SWEEPS = 10;

export interface Purge {
  readonly kind: "key" | "tag" | "prefix";
  readonly name: string;
  readonly isSoft: boolean;
  readonly settleMs: number;
}

/** The primaries that purges of tags or prefixes have reached, which counts only while no slot moves. */
interface Progress {
  layout: number;
  reached: Set<Server>;
}

const idOf = (kind: Purge["kind"], name: string) => `${kind} ${name}`;
const optionsOf = ({ isSoft, settleMs }: Purge) => [...(isSoft ? ["SOFT"] : []), "SETTLE", `${settleMs}`];

/** Whether the same purge may yet succeed. A wrong password or certificate can be put right. */
const isWorthKeeping = (error: unknown) =>
  error instanceof RedisDownError || hasCode(error, "NOAUTH", "WRONGPASS", "TLS");

/** Sends purges. One that got no answer is kept, and delivered in the background. */
export class Purges {
  maxKept = 10_000;
  dropped = 0;
  readonly #router: Router;
  readonly #tagConnections = new Gate(TAG_CONNECTIONS);
  readonly #kept = new Map<string, Purge>();
  /** The key prefixes that the kept purges of tags and prefixes may cover. */
  readonly #covered = new Set<string>();
  #progress: Progress = { layout: 0, reached: new Set() };
  #isDelivering = false;

  constructor(router: Router) {
    this.#router = router;
  }

  async purgeKey(purge: Purge): Promise<void> {
    try {
      await this.#sendKey(purge);
    } catch (error) {
      if (isWorthKeeping(error)) this.keep([purge]);
      throw error;
    }
  }

  async purgeEverywhere(purges: readonly Purge[]): Promise<void> {
    const progress = { layout: this.#router.layout, reached: new Set<Server>() };
    try {
      await this.#sweep(purges, progress);
    } catch (error) {
      if (isWorthKeeping(error)) {
        const { layout, reached } = this.#progress;
        const earlier = this.#covered.size
          ? layout === progress.layout
            ? reached
            : new Set()
          : progress.reached;
        this.#progress = { layout: progress.layout, reached: progress.reached.intersection(earlier) };
        this.keep(purges);
      }
      throw error;
    }
  }

  /** Whether a kept purge may cover the key, so that what Redis has for it must not be used. */
  isOwed(key: string): boolean {
    if (!this.#kept.size) return false;
    if (this.#kept.has(idOf("key", key))) return true;
    const server = this.#router.serverOf(key);
    if (server && this.#progress.reached.has(server) && this.#progress.layout === this.#router.layout)
      return false;
    return this.#covered.values().some((prefix) => key.startsWith(prefix));
  }

  keep(purges: readonly Purge[]): void {
    const overflow = [];
    for (const purge of purges) {
      const id = idOf(purge.kind, purge.name);
      const { isSoft, settleMs } = this.#kept.get(id) ?? purge;
      if (this.#kept.size >= this.maxKept && !this.#kept.has(id)) {
        overflow.push(purge);
      } else {
        // Always a new object, so that a delivery which began earlier does not count for it.
        this.#kept.set(id, {
          ...purge,
          isSoft: isSoft && purge.isSoft,
          settleMs: Math.max(settleMs, purge.settleMs),
        });
        this.#cover(purge);
      }
    }
    this.#drop(overflow, `${this.maxKept} are already kept`);
    if (!this.#isDelivering) void this.#keepDelivering();
  }

  async deliver(): Promise<void> {
    const { keys = [], wide = [] } = Object.groupBy(this.#kept.values(), ({ kind }) =>
      kind === "key" ? "keys" : "wide",
    );
    const settled: Purge[][] = [];
    const settle = async (purges: Purge[], sending: Promise<unknown>) => {
      try {
        await sending;
      } catch (error) {
        if (isWorthKeeping(error)) return;
        this.#drop(purges, error);
      }
      settled.push(purges);
    };
    await Promise.all([
      wide.length && settle(wide, this.#sweep(wide, this.#progress)),
      ...keys
        .filter(({ name }) => !this.#router.serverOf(name)?.isDown)
        .map((purge) => settle([purge], this.#sendKey(purge))),
    ]);
    this.#forget(settled.flat());
  }

  dropAll(): void {
    const left = [...this.#kept.values()];
    this.#forget(left);
    this.#drop(left, "the cache was closed");
  }

  #sendKey(purge: Purge): Promise<unknown> {
    return this.#router.send(purge.name, ["CACHE.PURGE", purge.name, ...optionsOf(purge)]);
  }

  /** A slot that moves can carry a value from a primary not yet reached to one that was. */
  async #sweep(purges: readonly Purge[], progress: Progress): Promise<void> {
    let failures: unknown[] = [];
    for (let sweeps = 0; sweeps < MAX_SWEEPS; sweeps++) {
      const primaries = await this.#router.primaries();
      if (progress.layout !== this.#router.layout) {
        Object.assign(progress, { layout: this.#router.layout, reached: new Set() });
      } else if (failures.length) {
        throw failures.find(isWorthKeeping) ?? failures[0];
      }
      const { reached } = progress;
      const left = primaries.filter((server) => !reached.has(server));
      if (!left.length) return;
      const outcomes = await Promise.allSettled(
        left.map((server) => this.#sweepServer(server, purges).then(() => reached.add(server))),
      );
      failures = outcomes.flatMap((outcome): unknown[] =>
        outcome.status === "rejected" ? [outcome.reason] : [],
      );
    }
    throw new RedisDownError("TRYAGAIN", "the cluster's slots kept moving during the purge");
  }

  async #sweepServer(server: Server, purges: readonly Purge[]): Promise<void> {
    const tags = purges.filter((purge) => purge.kind === "tag");
    for (const [options, alike] of Map.groupBy(tags, (purge) => optionsOf(purge).join(" "))) {
      for (let start = 0; start < alike.length; start += TAGS_PER_COMMAND) {
        const names = alike.slice(start, start + TAGS_PER_COMMAND).map((purge) => purge.name);
        await this.#tagConnections.run({ deadline: Infinity }, () =>
          server.send(
            names[0],
            ["CACHE.PURGETAGS", `${names.length}`, ...names, ...options.split(" ")],
            LARGE_TAG,
          ),
        );
      }
    }
    for (const purge of purges) if (purge.kind === "prefix") await this.#clear(server, purge.name);
  }

  async #clear(server: Server, prefix: string): Promise<void> {
    // Without the module, SCAN would just find nothing.
    const reply = await server.send(undefined, ["CACHE.INFO", prefix]).catch((error: unknown) => error);
    if (reply instanceof NoModuleError) throw reply;
    const options = [
      "MATCH",
      `${prefix.replaceAll(/[*?[\]\\]/g, "\\$&")}*`,
      "COUNT",
      "1000",
      "TYPE",
      ENTRY_TYPE,
    ];
    let cursor = "0";
    do {
      const [next, keys] = (await server.send(undefined, ["SCAN", cursor, ...options], { bulk: true })) as [
        Buffer,
        Buffer[],
      ];
      await Promise.all(keys.map((key) => this.#router.send(key, ["CACHE.PURGE", key], { bulk: true })));
      cursor = next.toString();
    } while (cursor !== "0");
  }

  async #keepDelivering(): Promise<void> {
    this.#isDelivering = true;
    while (this.#kept.size) {
      await sleep(RETRY_MS, undefined, { ref: false });
      await this.deliver();
    }
    this.#isDelivering = false;
  }

  #cover({ kind, name }: Purge): void {
    if (kind !== "key") this.#covered.add(kind === "tag" ? "" : name);
  }

  #forget(purges: readonly Purge[]): void {
    for (const purge of purges) {
      const id = idOf(purge.kind, purge.name);
      if (this.#kept.get(id) === purge) this.#kept.delete(id);
    }
    this.#covered.clear();
    for (const purge of this.#kept.values()) this.#cover(purge);
  }

  #drop(purges: readonly Purge[], reason: unknown): void {
    const [first] = purges;
    if (!first) return;
    this.dropped += purges.length;
    warn(
      `dropped ${purges.length} undelivered purges, the first of the ${first.kind} ${quoted(first.name)}`,
      reason,
    );
  }
}
