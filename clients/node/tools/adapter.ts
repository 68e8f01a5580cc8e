// Lets the conformance suite drive the package. The protocol is in ../../conformance/adapter.md.

import { addAbortListener } from "node:events";
import { createInterface } from "node:readline";

import * as cachewall from "../src/index.ts";
import { type Opened, openIoredis, openNodeRedis } from "./clients.ts";

type Message = Record<string, any>;

interface Instance extends Opened {
  cache: cachewall.Cache<unknown>;
  filter?: cachewall.IdFilter;
}

class Thrown extends Error {}

const isIoredis = process.argv[2] === "ioredis";
const instances = new Map<string, Instance>();
const cancellers = new Map<number, AbortController>();
const questions = new Map<number, (answer: Message) => void>();
let asked = 0;

const ERROR_KINDS = [
  [Thrown, "loader"],
  [cachewall.UnavailableError, "unavailable"],
  [cachewall.CodecError, "codec"],
  [cachewall.RecursionError, "recursion"],
  [cachewall.LockBusyError, "busy"],
  [cachewall.LockLostError, "lost"],
  [cachewall.NoModuleError, "no_module"],
  [cachewall.RedisError, "redis"],
  [DOMException, "cancelled"],
] as const;

const codec: cachewall.Codec<unknown> = {
  ...cachewall.json,
  decode(bytes) {
    const value = cachewall.json.decode(bytes);
    if (value === "poison") throw new Error("poison");
    return value;
  },
};

const write = (message: Message) => process.stdout.write(`${JSON.stringify(message)}\n`);

const inCamelCase = (options: Message): Message =>
  Object.fromEntries(
    Object.entries(options).map(([name, value]) => [
      name.replaceAll(/_(.)/g, (_, letter) => letter.toUpperCase()),
      value,
    ]),
  );

async function ask(id: number, question: Message, signal?: AbortSignal): Promise<Message> {
  for (;;) {
    const { promise, resolve, reject } = Promise.withResolvers<Message>();
    using _ = signal && addAbortListener(signal, () => reject(signal.reason));
    questions.set(++asked, resolve);
    write({ ask: asked, id, ...question });
    const answer = await promise;
    if (answer.throw)
      throw Object.assign(new Thrown(answer.message), answer.throw === "outage" && { code: "ETIMEDOUT" });
    if (!answer.call) return answer;
    await serve(answer.call);
  }
}

async function perform(call: Message, signal: AbortSignal): Promise<unknown> {
  const { id, op, key, keys } = call;
  if (op === "features") return ["prefix", "cancel", ...(isIoredis ? ["auto_pipelining"] : [])];
  if (op === "cancel") return cancellers.get(call.call)?.abort();
  if (op === "open") {
    const opened = isIoredis ? openIoredis(call.redis) : await openNodeRedis(call.redis);
    const cache = cachewall.createCache(opened.redis, { ...inCamelCase(call.options ?? {}), codec });
    return void instances.set(call.on, { ...opened, cache });
  }

  const instance = instances.get(call.on)!;
  const { cache, redis, filter } = instance;
  const loadMany = async (missing: string[], stop?: AbortSignal) => {
    const rows: Message = (await ask(id, { kind: "load", keys: missing }, stop)).rows;
    return new Map(
      Object.entries(rows).map(([name, row]) => [name, cachewall.tagged(row.value, row.tags ?? [])]),
    );
  };
  const load = async (stop?: AbortSignal) => (await loadMany([key], stop)).get(key);

  switch (op) {
    case "close":
      instances.delete(call.on);
      await cache.close();
      await instance.close();
      return null;
    case "get":
      return cache.getOrLoad(
        key,
        load,
        call.item === undefined ? { signal } : { signal, filter, id: call.item },
      );
    case "get_many":
      return cache.getOrLoadMany(keys, loadMany, { signal });
    case "refresh":
      return cache.refresh(key, load, { signal });
    case "put":
      return cache.put(key, cachewall.tagged(call.value, call.tags ?? []));
    case "purge":
      return cache.purge(key, { soft: call.soft });
    case "purge_tags":
      return cache.purgeTags(call.tags, { soft: call.soft });
    case "clear":
      return cache.clear(call.prefix);
    case "dropped_purges":
      return cache.droppedPurges;
    case "filter":
      instance.filter = cache.keepFilter(call.name, {
        capacity: call.capacity,
        idsAfter: async (after, stop) => (await ask(id, { kind: "ids", after }, stop)) as cachewall.IdPage,
        waitForInserts: (stop) => ask(id, { kind: "open_inserts" }, stop),
      });
      return null;
    case "filter_add":
      return filter!.add(call.item);
    case "lock": {
      const work = async ({ fence, token, signal: stop }: cachewall.Hold) => {
        stop.addEventListener("abort", () => signal.aborted || write({ event: "lost", id }));
        await ask(id, { kind: "held", fence, token }, stop);
      };
      const { mode, permits, ttl_ms: ttlMs, wait_ms: waitMs } = call;
      return cachewall.withLock(redis, keys, work, { read: mode === "read", permits, ttlMs, waitMs, signal });
    }
    case "rate": {
      const { retryAfterMs, ...rest } = await cachewall.takeRate(redis, key, {
        limit: call.limit,
        periodMs: call.period_ms,
      });
      return { ...rest, retry_after_ms: retryAfterMs };
    }
    default:
      throw new Error(`unknown op ${op}`);
  }
}

async function serve(call: Message): Promise<void> {
  const canceller = new AbortController();
  cancellers.set(call.id, canceller);
  try {
    write({ id: call.id, ok: (await perform(call, canceller.signal)) ?? null });
  } catch (error) {
    const kind = ERROR_KINDS.find(([type]) => error instanceof type)?.[1] ?? "other";
    write({ id: call.id, error: kind, message: String(error) });
  } finally {
    cancellers.delete(call.id);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const message: Message = JSON.parse(line);
  if ("answer" in message) {
    questions.get(message.answer)?.(message);
    questions.delete(message.answer);
  } else {
    void serve(message);
  }
}
process.exit();
