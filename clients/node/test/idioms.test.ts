// What the conformance suite cannot see through its adapter.

import assert from "node:assert/strict";
import { test } from "node:test";

import { call, CodecError, createCache, json, RedisError, tagged, takeRate, withLock } from "../src/index.ts";
import { meansOutage } from "../src/read/outages.ts";
import { until } from "../tools/servers.ts";
import { noLoad, PATIENT, testEach } from "./setup.ts";

testEach("bad input is an error that names it, and stores nothing", async (redis) => {
  const cache = createCache(redis, PATIENT);
  const bad = (value: unknown) => value as never;
  const mistakes: [() => unknown, RegExp][] = [
    [() => createCache(bad(Promise.resolve(redis))), /not a promise/],
    [() => createCache(redis, bad({ ttl: 5 })), /no option 'ttl'/],
    [() => createCache(redis, { freshMs: 0.5 }), /freshMs must be a whole number/],
    [() => createCache(redis, { timeoutMs: 5 }), /share timeoutMs, which is already 20000/],
    [() => cache.getOrLoad(bad(7), noLoad), /a key must be a well-formed string, not 7/],
    [() => cache.getOrLoad("\ud800", noLoad), /well-formed/],
    [() => cache.getOrLoad("k", bad("row")), /load must be a function/],
    [() => cache.getOrLoad("k", noLoad, { id: 7 }), /filter must come from keepFilter/],
    [() => cache.getOrLoadMany(bad("k"), noLoad), /keys must be an array/],
    [() => cache.purgeTags(bad("t")), /tags must be an array/],
    [() => cache.clear(bad(undefined)), /a prefix must be/],
    [() => cache.keepFilter("f", { capacity: 0, idsAfter: noLoad }), /capacity/],
    [() => tagged("v", Array(1025).fill("t")), /the number of tags/],
    [() => withLock(redis, [], noLoad), /needs a key/],
    [() => withLock(redis, "l", noLoad, { read: true, permits: 2 }), /not both/],
    [() => takeRate(redis, "r", { limit: 2, periodMs: 1000, cost: 3 }), /cost must be/],
  ];
  for (const [mistake, message] of mistakes) await assert.rejects(async () => mistake(), message);
  assert.deepEqual(await call(redis, "KEYS", "*"), []);

  await assert.rejects(
    cache.getOrLoad("object", () => bad({})),
    /CodecError.*such as `json`/,
  );
  await assert.rejects(
    cache.getOrLoadMany(["list"], () => bad(["row"])),
    /a Map or a plain object/,
  );
  await assert.rejects(
    cache.getOrLoadMany(["id:7"], () => ({ 7: "row" })),
    /'7', which is not one of its keys/,
  );
  for (const key of ["object", "list", "id:7"])
    assert.equal((await call(redis, "CACHE.GET", key))[0], "miss");
});

testEach("a put that the codec refuses removes the old value", async (redis) => {
  await using cache = createCache(redis, { codec: json, ...PATIENT });
  for (const value of [1n, Promise.resolve(1), () => 1]) {
    await cache.put("k", "old");
    await assert.rejects(cache.put("k", value), CodecError);
    assert.equal(await call(redis, "EXISTS", "k"), 0);
  }
});

testEach("callers get decoded values of their own, from any codec", async (redis) => {
  await using cache = createCache(redis, { codec: json, ...PATIENT });
  const [first, second] = await Promise.all(
    [1, 2].map(() => cache.getOrLoad("k", () => ({ at: new Date(0) }))),
  );
  assert.deepEqual([first, second], Array(2).fill({ at: "1970-01-01T00:00:00.000Z" }));
  assert.notEqual(first, second);
  assert.deepEqual(await cache.getOrLoadMany(["a", "constructor"], () => ({ a: 1 })), [1, null]);

  await using binary = createCache<Uint8Array>(redis, {
    codec: { encode: (bytes) => bytes, decode: Uint8Array.from.bind(Uint8Array) },
  });
  await binary.put("bytes", Uint8Array.of(0, 255, 128));
  assert.deepEqual(await binary.getOrLoad("bytes", noLoad), Uint8Array.of(0, 255, 128));
});

testEach("concurrent reads share commands, and each has its own outcome", async (redis) => {
  await using cache = createCache(redis, { staleMs: 600_000, settleMs: 0, ...PATIENT });
  const keys = Array.from({ length: 1000 }, (_, number) => `k:${number}`);
  await Promise.all(keys.map((key) => cache.put(key, key)));
  await cache.getOrLoad("none", () => undefined);
  assert.deepEqual(await Promise.all([...keys, "none"].map((key) => cache.getOrLoad(key, noLoad))), [
    ...keys,
    null,
  ]);
  const asked = /cmdstat_cache.getorexpire:calls=(\d+)/i.exec(await call(redis, "INFO", "commandstats"));
  assert.ok(Number(asked?.[1]) < 20);

  await cache.purge("k:2", { soft: true });
  await call(redis, "HSET", "hash", "field", 1);
  const read = (key: string) => cache.getOrLoad(key, () => "new").catch((error: RedisError) => error.code);
  assert.deepEqual(await Promise.all(["k:0", "k:1", "k:2", "miss", "hash"].map(read)), [
    "k:0",
    "k:1",
    "k:2",
    "new",
    "WRONGTYPE",
  ]);
  await until(async () => (await call(redis, "CACHE.GET", "k:2"))[1] === "new");
  await call(redis, "ACL", "SETUSER", "default", "resetkeys", "~k:*");
  assert.deepEqual(await Promise.all(["k:0", "k:1", "miss"].map(read)), ["k:0", "k:1", "NOPERM"]);
});

testEach("thousands of cold keys wait in the process, not by asking Redis", async (redis) => {
  await using cache = createCache(redis, { maxLoads: 2, waitMs: 120_000, ...PATIENT });
  const database = Promise.withResolvers<string>();
  const keys = Array.from({ length: 2000 }, (_, number) => `k:${number}`);
  const loadMany = async (asked: string[]) => new Map([[asked[0]!, await database.promise]]);
  const reads = keys.map(async (key, number) =>
    number % 2
      ? cache.getOrLoad(key, () => database.promise)
      : (await cache.getOrLoadMany([key], loadMany))[0],
  );
  const info = (section: string) => call<string>(redis, "INFO", section);
  await until(async () => /cmdstat_cache.get:/i.test(await info("commandstats")));
  await until(async () => Number(/queued=(\d+)/.exec(await info("cachewall"))?.[1]) <= 102);

  // The last in the line still gets a value that another process stores.
  await Promise.all(keys.slice(-2).map((key) => call(redis, "CACHE.SET", key, "theirs", 600_000)));
  assert.deepEqual(await Promise.all(reads.slice(-2)), ["theirs", "theirs"]);
  database.resolve("row");
  assert.deepEqual(new Set(await Promise.all(reads.slice(0, -2))), new Set(["row"]));
});

testEach("work that a loader leaves behind is no longer inside it", async (redis) => {
  await using cache = createCache(redis, PATIENT);
  const loaded = Promise.withResolvers<void>();
  const later: Promise<unknown>[] = [];
  await cache.getOrLoad("k", () => {
    later.push(loaded.promise.then(() => cache.getOrLoad("k", noLoad)));
    return "row";
  });
  loaded.resolve();
  assert.deepEqual(await Promise.all(later), ["row"]);
});

testEach("a blocked event loop is not taken for a silent server", async (redis) => {
  await using cache = createCache(redis, { timeoutMs: 3000 });
  await cache.put("k", "cached");
  const reading = cache.getOrLoad("k", noLoad);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3500);
  assert.equal(await reading, "cached");
});

testEach("closing one cache leaves the others on its client working", async (redis) => {
  await using kept = createCache(redis, PATIENT);
  const closed = createCache(redis);
  await closed.close();
  await assert.rejects(closed.getOrLoad("k", noLoad), /the cache is closed/);
  assert.equal(await kept.getOrLoad("k", () => "row"), "row");
});

test("database drivers' transient errors mean an outage, and others do not", () => {
  const error = (fields: object) => Object.assign(new Error("failed"), fields);
  const outages = [
    ...["ECONNREFUSED", "08006", "53300", "57014", "PROTOCOL_CONNECTION_LOST", "P2024"].map((code) =>
      error({ code }),
    ),
    new DOMException("", "TimeoutError"),
    new Error("Connection terminated unexpectedly"),
    new TypeError("fetch failed", { cause: error({ code: "ECONNRESET" }) }),
    "ours",
  ];
  const others = [
    error({ code: "22P02" }),
    error({ code: "ER_PARSE_ERROR" }),
    new TypeError("x"),
    null,
    "text",
  ];
  assert.deepEqual(
    [...outages, ...others].filter((each) => meansOutage(each, (thrown) => thrown === "ours")),
    outages,
  );
});
