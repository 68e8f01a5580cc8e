// node-redis's own bf and cf work unchanged, in both protocols.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";

import { createClient, RESP_TYPES } from "redis";

import { startServer } from "../tools/servers.ts";

async function connect(t, RESP) {
  const server = await startServer();
  const client = createClient({ RESP, url: server.url });
  t.after(() => {
    client.destroy();
    return server[Symbol.asyncDispose]();
  });
  await client.connect();
  return client;
}

async function copyInChunks(client, kind, source, target) {
  const api = client.withTypeMapping({ [RESP_TYPES.BLOB_STRING]: Buffer })[kind];
  let next = await api.scanDump(source, 0);
  while (next.iterator !== 0) {
    await api.loadChunk(target, next.iterator, next.chunk);
    next = await api.scanDump(source, next.iterator);
  }
}

for (const RESP of [2, 3]) {
  test(`Bloom, RESP${RESP}`, async (t) => {
    const client = await connect(t, RESP);
    const { bf } = client;
    assert.equal(await bf.reserve("ids", 1e-9, 1000, { EXPANSION: 4 }), "OK");
    assert.deepEqual([await bf.add("ids", "a"), await bf.add("ids", "a")], [true, false]);
    assert.deepEqual(await bf.mAdd("ids", ["a", "b"]), [false, true]);
    assert.deepEqual(await bf.insert("ids", ["b", "c"], { NOCREATE: true }), [false, true]);
    assert.deepEqual([await bf.exists("ids", "c"), await bf.exists("ids", "d")], [true, false]);
    assert.equal(await bf.card("ids"), 3);
    const info = await bf.info("ids");
    assert.deepEqual([info.Capacity, info["Expansion rate"]], [1000, 4]);
    await copyInChunks(client, "bf", "ids", "copy");
    assert.deepEqual(await bf.mExists("copy", ["a", "c", "d"]), [true, true, false]);

    await bf.insert("fixed", ["a", "b"], { CAPACITY: 2, ERROR: 1e-9, NONSCALING: true });
    await assert.rejects(bf.add("fixed", "c"), /filter is full/);
  });

  test(`cuckoo, RESP${RESP}`, async (t) => {
    const client = await connect(t, RESP);
    const { cf } = client;
    assert.equal(await cf.reserve("ids", 1000, { BUCKETSIZE: 3, MAXITERATIONS: 50, EXPANSION: 2 }), "OK");
    assert.deepEqual([await cf.add("ids", "a"), await cf.addNX("ids", "a")], [true, false]);
    assert.deepEqual(await cf.insert("ids", ["a", "b"], { NOCREATE: true }), [true, true]);
    assert.deepEqual(await cf.insertNX("ids", ["b", "c"], { CAPACITY: 10 }), [0, 1]);
    assert.equal(await cf.count("ids", "a"), 2);
    assert.deepEqual([await cf.del("ids", "b"), await cf.exists("ids", "b")], [true, false]);
    const info = await cf.info("ids");
    assert.deepEqual([info["Bucket size"], info["Number of items deleted"]], [3, 1]);
    await copyInChunks(client, "cf", "ids", "copy");
    assert.deepEqual([await cf.exists("copy", "a"), await cf.exists("copy", "b")], [true, false]);
  });
}
