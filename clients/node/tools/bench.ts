// Sets the package beside its Redis client's plain commands, in alternating rounds with a replica attached.

import { randomUUID } from "node:crypto";

import { Redis } from "ioredis";
import { createClient } from "redis";

import { createCache, json, type RedisClient, withLock } from "../src/index.ts";
import { host, startServer, until } from "./servers.ts";

const ROUNDS = 5;
const ROUND_MS = 250;
const PAGE = 200;
const UNLOCK = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end";

const item = (id: number) => ({ id, name: `product ${id}`, price: 19.99, tags: ["new", "sale"] });
const VALUES = { small: item(7), large: Array.from({ length: 60 }, (_, id) => item(id)) };

type Step = (caller: number) => Promise<unknown>;

interface Plain {
  name: string;
  redis: RedisClient;
  get(key: string): Promise<string | null>;
  mget(keys: string[]): Promise<(string | null)[]>;
  lock(key: string, token: string): Promise<unknown>;
  unlock(key: string, token: string): Promise<unknown>;
}

async function perSecond(callers: number, step: Step): Promise<number> {
  const began = performance.now();
  let steps = 0;
  const repeat = async (_: unknown, caller: number) => {
    for (; performance.now() - began < ROUND_MS; steps++) await step(caller);
  };
  await Promise.all(Array.from({ length: callers }, repeat));
  return (1000 * steps) / (performance.now() - began);
}

const median = (rates: number[]) => Math.round(rates.toSorted((a, b) => a - b)[ROUNDS >> 1]!);

function printRow(client: string, what: string, ...figures: (string | number)[]): void {
  console.log(client.padEnd(11) + what.padEnd(28) + figures.map((each) => `${each}`.padStart(12)).join(""));
}

async function compare(client: string, what: string, callers: number, plain: Step, ours: Step) {
  const plainRates = [];
  const ourRates = [];
  for (let round = 0; round <= ROUNDS; round++) {
    plainRates.push(await perSecond(callers, plain));
    ourRates.push(await perSecond(callers, ours));
  }
  // The first round warms up.
  const [theirRate, ourRate] = [median(plainRates.slice(1)), median(ourRates.slice(1))];
  printRow(client, what, callers, theirRate, ourRate, (ourRate / theirRate).toFixed(2));
}

function mustBeWarm(): never {
  throw new Error("a warm read went to the loader");
}

await using primary = await startServer("repl-diskless-sync-delay 0");
await using _replica = await startServer(`replicaof ${host} ${primary.port}`);
const nodeRedis = await createClient({ url: primary.url }).connect();
const ioredis = new Redis(primary.url);
await until(async () => (await ioredis.info("replication")).includes("state=online"));

const clients: Plain[] = [
  {
    name: "node-redis",
    redis: nodeRedis,
    get: (key) => nodeRedis.get(key),
    mget: (keys) => nodeRedis.mGet(keys),
    lock: (key, token) =>
      nodeRedis.set(key, token, { condition: "NX", expiration: { type: "PX", value: 10_000 } }),
    unlock: (key, token) => nodeRedis.eval(UNLOCK, { keys: [key], arguments: [token] }),
  },
  {
    name: "ioredis",
    redis: ioredis,
    get: (key) => ioredis.get(key),
    mget: (keys) => ioredis.mget(keys),
    lock: (key, token) => ioredis.set(key, token, "PX", 10_000, "NX"),
    unlock: (key, token) => ioredis.eval(UNLOCK, 1, key, token),
  },
];

printRow("client", "calls a second", "callers", "plain", "cachewall", "ratio");
for (const plain of clients) {
  await using cache = createCache(plain.redis, { codec: json, freshMs: 3_600_000, settleMs: 0 });
  for (const [size, value] of Object.entries(VALUES)) {
    const text = JSON.stringify(value);
    const keysOf = (kind: string) => Array.from({ length: PAGE }, (_, id) => `${kind}:${size}:${id}`);
    const [strings, entries] = [keysOf("plain"), keysOf("entry")];
    await Promise.all([
      ...strings.map((key) => ioredis.set(key, text, "EX", 3600)),
      ...entries.map((key) => cache.put(key, value)),
    ]);
    for (const callers of [1, 50]) {
      await compare(
        plain.name,
        `read, ${text.length} bytes`,
        callers,
        async (caller) => JSON.parse((await plain.get(strings[caller]!))!),
        (caller) => cache.getOrLoad(entries[caller]!, mustBeWarm),
      );
    }
    await compare(
      plain.name,
      `page of ${PAGE}, ${text.length} bytes`,
      4,
      async () => (await plain.mget(strings)).map((each) => JSON.parse(each!)),
      () => cache.getOrLoadMany(entries, mustBeWarm),
    );
  }
  const plainLock = async (caller: number) => {
    const token = randomUUID();
    await plain.lock(`plain-lock:${caller}`, token);
    await plain.unlock(`plain-lock:${caller}`, token);
  };
  await compare(plain.name, "lock and release", 50, plainLock, (caller) =>
    withLock(plain.redis, `lock:${caller}`, () => {}),
  );
}
nodeRedis.destroy();
ioredis.disconnect();
