// Programs that were written for the file cachewall.js of version 0.1 need only another import.

import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

import { call, createCache, LockBusyError, LockLostError, UnavailableError, withLock } from "../src/index.ts";
import { until } from "../tools/servers.ts";
import { noLoad, PATIENT, testEach } from "./setup.ts";

testEach("strings are stored as they are, so old and new processes share entries", async (redis) => {
  const { getOrLoad } = createCache(redis, { group: "db", maxLoads: 5, freshMs: 600_000, ...PATIENT });
  await call(redis, "CACHE.SET", "old", '{"id":7}', 600_000);
  assert.equal(await getOrLoad("old", noLoad), '{"id":7}');
  for (const row of ["text", "", null]) {
    assert.equal(await getOrLoad(`new:${row}`, async () => row), row);
    assert.equal(await getOrLoad(`new:${row}`, noLoad), row);
    assert.equal((await call(redis, "CACHE.GET", `new:${row}`))[1], row);
  }
});

testEach("a failed load backs off", async (redis) => {
  const cache = createCache(redis, PATIENT);
  await assert.rejects(
    cache.getOrLoad("k", () => Promise.reject(new RangeError())),
    RangeError,
  );
  await assert.rejects(cache.getOrLoad("k", noLoad), UnavailableError);
});

testEach("an aborted load has handed its lease back when it rejects", async (redis) => {
  const [cache, impatient] = [createCache(redis, PATIENT), createCache(redis, { waitMs: 0 })];
  const caller = new AbortController();
  const loading = cache.getOrLoad("k", (signal) => sleep(600_000, "late", { signal }), caller);
  await until(() => call(redis, "EXISTS", "k"));
  await assert.rejects(impatient.getOrLoad("k", noLoad), UnavailableError);
  caller.abort();
  await assert.rejects(loading, { name: "AbortError" });
  assert.equal(await impatient.getOrLoad("k", async () => "next"), "next");
});

testEach("a lock excludes, gives the work's outcome and reports its loss", async (redis) => {
  createCache(redis, PATIENT);
  const { fence, next } = await withLock(redis, "l", async (hold) => {
    await assert.rejects(withLock(redis, "l", noLoad), LockBusyError);
    return { fence: hold.fence, next: withLock(redis, "l", (later) => later.fence, { waitMs: Infinity }) };
  });
  assert.ok((await next) > fence);
  await assert.rejects(
    withLock(redis, "l", () => Promise.reject(new RangeError())),
    RangeError,
  );
  await assert.rejects(
    withLock(redis, "l", () => call(redis, "DEL", "l")),
    LockLostError,
  );
});

testEach("a silent server loses the lock", async (redis, server) => {
  createCache(redis, PATIENT);
  const work = ({ signal }: { signal: AbortSignal }) => {
    server.signal("SIGSTOP");
    return once(signal, "abort");
  };
  await assert.rejects(withLock(redis, "l", work, { ttlMs: 1200 }), LockLostError);
});
