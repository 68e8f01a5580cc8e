import assert from "node:assert/strict";
import { test } from "node:test";

import { Redis } from "ioredis";
import { createClient } from "redis";

import type { RedisClient } from "../src/index.ts";
import { type Server, startServer } from "../tools/servers.ts";

/** On a busy machine the default of a second would turn any test into one about an outage. */
export const PATIENT = { timeoutMs: 20_000 };

export const ignore = (): void => {};
export const noLoad = (): never => assert.fail("the database is not asked");

/** Runs the test for each client, on a server of its own. */
export function testEach(name: string, body: (redis: RedisClient, server: Server) => Promise<void>): void {
  test(`node-redis: ${name}`, async (t) => {
    await using server = await startServer("cachewall.backoff-ms 60000");
    const redis = await createClient({ url: server.url }).on("error", ignore).connect();
    t.after(() => redis.destroy());
    await body(redis, server);
  });
  test(`ioredis: ${name}`, async (t) => {
    await using server = await startServer("cachewall.backoff-ms 60000");
    const redis = new Redis(server.url).on("error", ignore);
    t.after(() => redis.disconnect());
    await body(redis, server);
  });
}
