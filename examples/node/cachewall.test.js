// Each test runs against the single server and the cluster that examples/servers.py starts.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { createClient, createCluster } from "redis";

import { call, createCache, LockBusyError, LockLostError, UnavailableError, withLock } from "./cachewall.js";

const PATIENCE_MS = 8_000;
const SHORT_TTL_MS = 1_200;

/** @param {string} variable */
const url = (variable) => `redis://127.0.0.1:${process.env[variable] ?? assert.fail("run examples/check")}`;
const clients = {
  single: await createClient({ url: url("SINGLE_PORT") }).connect(),
  cluster: await createCluster({ rootNodes: [{ url: url("CLUSTER_PORT") }] }).connect(),
};
const noLoad = async () => assert.fail("the database is not asked");

/** @param {() => Promise<unknown>} isTrue */
async function until(isTrue) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  while (!(await isTrue())) await sleep(5, undefined, { signal });
}

describe("the example", { concurrency: true, timeout: 4 * PATIENCE_MS }, () => {
  after(() => Promise.all(Object.values(clients).map((client) => client.close())));

  for (const [topology, redis] of Object.entries(clients)) {
    /** @type {(name: string, body: (key: string, cache: ReturnType<typeof createCache>) => Promise<void>) => void} */
    const it = (name, body) => {
      const options = { group: name, freshMs: 600_000, staleMs: 600_000, waitMs: PATIENCE_MS };
      test(`${topology}: ${name}`, () => body(name, createCache(redis, options)));
    };

    it("many readers share one load", async (key, cache) => {
      let loads = 0;
      // The hash tags put one key on each shard.
      const tags = [..."abc".repeat(10)];
      const reads = tags.map((tag) => cache.getOrLoad(`${key}{${tag}}`, () => (loads++, sleep(50, tag))));
      assert.deepEqual(await Promise.all(reads), tags);
      assert.equal(loads, 3);
    });

    it("empty and missing rows are cached", async (key, cache) => {
      for (const row of ["", null]) {
        assert.equal(await cache.getOrLoad(key + row, async () => row), row);
        assert.equal(await cache.getOrLoad(key + row, noLoad), row);
      }
    });

    it("a stale value is served during its refresh", async (key, cache) => {
      await cache.getOrLoad(key, async () => "old");
      await call(redis, "CACHE.MARKSTALE", key);
      const query = new AbortController();
      assert.equal(await cache.getOrLoad(key, () => once(query.signal, "abort").then(() => "new")), "old");
      assert.equal(await cache.getOrLoad(key, noLoad), "old");
      query.abort();
      await until(async () => (await cache.getOrLoad(key, noLoad)) === "new");
    });

    it("a failed load backs off", async (key, cache) => {
      await assert.rejects(
        cache.getOrLoad(key, () => Promise.reject(new RangeError())),
        RangeError,
      );
      const signal = AbortSignal.timeout(PATIENCE_MS / 2);
      await assert.rejects(cache.getOrLoad(key, noLoad, { signal }), UnavailableError);
    });

    it("an aborted load hands its lease back", async (key, cache) => {
      const caller = new AbortController();
      const loading = cache.getOrLoad(key, (signal) => sleep(60_000, "late", { signal }), caller);
      await until(() => call(redis, "EXISTS", key));
      const impatient = createCache(redis, { group: key, waitMs: 0 });
      await assert.rejects(impatient.getOrLoad(key, noLoad), UnavailableError);
      caller.abort();
      await assert.rejects(loading, { name: "AbortError" });
      assert.equal(await impatient.getOrLoad(key, async () => "next"), "next");
    });

    it("a lease that arrives late is handed back", async (key, cache) => {
      const caller = new AbortController();
      const reading = cache.getOrLoad(key, noLoad, caller);
      caller.abort();
      await assert.rejects(reading, { name: "AbortError" });
      assert.equal(await cache.getOrLoad(key, async () => "next"), "next");
    });

    it("a lock is renewed and excludes", async (key) => {
      /** @param {{ fence: number }} hold */
      const outlastTheTtl = async ({ fence }) => {
        await assert.rejects(withLock(redis, key, noLoad, { waitMs: 1.5 * SHORT_TTL_MS }), LockBusyError);
        return { fence, next: withLock(redis, key, async (hold) => hold.fence, { waitMs: PATIENCE_MS }) };
      };
      const { fence, next } = await withLock(redis, key, outlastTheTtl, { ttlMs: SHORT_TTL_MS });
      assert.ok((await next) > fence);
    });

    it("failed work releases its lock", async (key) => {
      await assert.rejects(
        withLock(redis, key, () => Promise.reject(new RangeError())),
        RangeError,
      );
      assert.equal(await call(redis, "EXISTS", key), 0);
    });

    it("a deleted lock stops the work", async (key) => {
      /** @param {{ signal: AbortSignal }} hold */
      const work = ({ signal }) => Promise.all([call(redis, "DEL", key), sleep(60_000, null, { signal })]);
      await assert.rejects(withLock(redis, key, work, { ttlMs: SHORT_TTL_MS }), LockLostError);
    });

    it("a loss just before the end is reported", async (key) => {
      await assert.rejects(
        withLock(redis, key, () => call(redis, "DEL", key)),
        LockLostError,
      );
    });

    it("a silent server loses the lock", async (key) => {
      const fallsSilent = {
        /** @param {string[]} words */
        sendCommand: ([command, ...args]) =>
          command === "LOCK.ACQUIRE" ? call(redis, command, key, ...args.slice(1)) : new Promise(() => {}),
      };
      const held = withLock(fallsSilent, key, ({ signal }) => once(signal, "abort"), { ttlMs: SHORT_TTL_MS });
      await assert.rejects(held, LockLostError);
    });
  }
});
