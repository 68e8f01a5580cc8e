// Settings of the two clients that the conformance suite leaves at their defaults.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Cluster, Redis } from "ioredis";
import { createClient, createClientPool, createCluster, createSentinel } from "redis";

import { call, createCache, type RedisClient, takeRate, withLock } from "../src/index.ts";
import { freePort, host, startSentinel, startServer, until } from "../tools/servers.ts";
import { ignore, noLoad, PATIENT } from "./setup.ts";

/** Uses the package, and checks that the application's own commands see the same keys. */
async function tour(redis: RedisClient & { del(key: string): Promise<unknown> }): Promise<void> {
  await using cache = createCache(redis, PATIENT);
  for (const key of ["a", "b", "c", "d"]) {
    assert.equal(await cache.getOrLoad(key, () => "row"), "row");
    assert.deepEqual(await cache.getOrLoadMany([key], noLoad), ["row"]);
    assert.equal((await call(redis, "CACHE.GET", key))[1], "row");
    assert.equal(Number(await redis.del(key)), 1);
    assert.equal(typeof (await withLock(redis, key, ({ fence }) => fence)), "number");
    assert.deepEqual(await takeRate(redis, key, { limit: 2, periodMs: 600_000 }), {
      allowed: true,
      remaining: 1,
      retryAfterMs: 0,
    });
    await redis.del(key);
  }
}

test("a URL with a password and a database, and unusual settings", async (t) => {
  await using server = await startServer("requirepass secret");
  const common = { keyPrefix: "app:" };
  const url = `redis://:secret@${host}:${server.port}/3`;
  const client = createClient({
    ...common,
    url,
    clientSideCache: {},
    disableOfflineQueue: true,
    commandsQueueMaxLength: 20,
  });
  const pool = createClientPool({ ...common, url }, { maximum: 1 });
  const io = new Redis(url, {
    ...common,
    enableAutoPipelining: true,
    lazyConnect: true,
    stringNumbers: true,
    replyMapping: "resp3",
  });
  t.after(() => [client.destroy(), pool.destroy(), io.disconnect()]);
  await tour(await client.on("error", ignore).connect());
  await pool.on("error", ignore).connect();
  await tour(pool);
  await tour(io.on("error", ignore));
});

test("a cluster whose addresses have to be mapped", async (t) => {
  await using stack = new AsyncDisposableStack();
  // Nothing listens on the ports that the nodes announce.
  const startNode = async (first: number, last: number) => {
    const [bus, announced] = [await freePort(), await freePort()];
    const announcing = [`ip ${host}`, `port ${announced}`, `bus-port ${bus}`].map(
      (line) => `cluster-announce-${line}`,
    );
    const { port, url } = stack.use(
      await startServer("cluster-enabled yes", `cluster-port ${bus}`, ...announcing),
    );
    const admin = stack.adopt(new Redis(url), (each) => each.disconnect());
    await admin.call("CLUSTER", "ADDSLOTSRANGE", first, last);
    return { port, bus, announced, admin };
  };
  const nodes = [await startNode(0, 8191), await startNode(8192, 16_383)] as const;
  await nodes[0].admin.call("CLUSTER", "MEET", host, nodes[1].port, nodes[1].bus);
  for (const { admin, announced } of nodes) {
    await until(async () => (await admin.cluster("INFO")).includes("cluster_state:ok"));
    await until(async () =>
      (await nodes[0].admin.cluster("SLOTS")).some((range) => range[2]?.[1] === announced),
    );
  }

  const map = Object.fromEntries(
    nodes.map(({ announced, port }) => [`${host}:${announced}`, { host, port }]),
  );
  const url = `redis://${host}:${nodes[0].port}`;
  const cluster = createCluster({ rootNodes: [{ url }], nodeAddressMap: map, keyPrefix: "app:" });
  const io = new Cluster([url], {
    natMap: map,
    enableAutoPipelining: true,
    redisOptions: { keyPrefix: "app:" },
  });
  t.after(() => [cluster.destroy(), io.disconnect()]);
  await tour(await cluster.on("error", ignore).connect());
  await tour(io.on("error", ignore));
  for (const { admin } of nodes) assert.doesNotMatch(await admin.info("errorstats"), /MOVED/);
});

test("a closed cache stops trying a frozen server", async (t) => {
  await using server = await startServer();
  const io = new Redis(server.url, { lazyConnect: true });
  const connections = t.mock.method(io, "duplicate");
  const cache = createCache(io, { timeoutMs: 100 });
  server.signal("SIGSTOP");
  assert.equal(await cache.getOrLoad("k", () => "row"), "row");
  await cache.close();
  const opened = connections.mock.callCount();
  await until(() => connections.mock.calls.slice(0, opened).every(({ result }) => result?.status === "end"));
  assert.equal(connections.mock.callCount(), opened);
});

test("Sentinel with a prefix, and with its first sentinel frozen", async (t) => {
  await using server = await startServer();
  await using first = await startSentinel(`sentinel monitor main ${host} ${server.port} 2`);
  await using second = await startSentinel(`sentinel monitor main ${host} ${server.port} 2`);
  const sentinels = [first, second].map(({ port }) => ({ host, port }));
  const sentinel = createSentinel({ name: "main", sentinelRootNodes: sentinels, keyPrefix: "app:" });
  const io = new Redis({ name: "main", sentinels, keyPrefix: "app:" });
  t.after(() => (io.disconnect(), sentinel.destroy()));
  await tour(await sentinel.on("error", ignore).connect());
  await tour(io.on("error", ignore));

  await io.set("k", "cached");
  first.signal("SIGSTOP");
  await using cache = createCache(io, { timeoutMs: 1000 });
  await until(async () => (await cache.getOrLoad("k", () => "row")) === "cached");
  first.signal("SIGCONT");
  await sentinel.destroy();
});
