// Makes a Redis client as an application would, from the conformance suite's `redis` field.

import { readFileSync } from "node:fs";

import { Cluster, Redis } from "ioredis";
import { createClient, createClientPool, createCluster, createSentinel } from "redis";

import type { RedisClient } from "../src/index.ts";

export interface Address {
  host: string;
  port: number;
  cluster?: boolean;
  sentinel?: string;
  username?: string;
  password?: string;
  tls_ca?: string;
  prefix?: string;
  auto_pipelining?: boolean;
  pool?: number;
}

export interface Opened {
  redis: RedisClient;
  close(): unknown;
}

const ignore = () => {};

export async function openNodeRedis(address: Address): Promise<Opened> {
  const { host, port, username, password, tls_ca, prefix: keyPrefix, sentinel: name, pool } = address;
  const tls = tls_ca ? { tls: true as const, ca: readFileSync(tls_ca) } : {};
  const node = { username, password, socket: tls };
  const single = { ...node, keyPrefix, socket: { ...tls, host, port } };
  const make = () => {
    if (address.cluster)
      return createCluster({ rootNodes: [{ socket: { host, port } }], defaults: node, keyPrefix });
    if (name)
      return createSentinel({
        name,
        sentinelRootNodes: [{ host, port }],
        nodeClientOptions: node,
        keyPrefix,
      });
    return pool ? createClientPool(single, { maximum: pool }) : createClient(single);
  };
  const redis = make();
  // An application starts although Redis is down or refuses it, and its client goes on trying.
  await new Promise((started) => {
    (redis as NodeJS.EventEmitter).on("error", started);
    redis.connect().then(started, started);
    setTimeout(started, 2000).unref();
  });
  return { redis, close: () => redis.destroy() };
}

export function openIoredis(address: Address): Opened {
  const { host, port, username, password, tls_ca, prefix: keyPrefix, sentinel: name } = address;
  const node = { username, password, tls: tls_ca ? { ca: readFileSync(tls_ca) } : undefined };
  const common = { keyPrefix, enableAutoPipelining: address.auto_pipelining };
  const redis = address.cluster
    ? new Cluster([{ host, port }], { ...common, redisOptions: node })
    : new Redis({ ...common, ...node, ...(name ? { name, sentinels: [{ host, port }] } : { host, port }) });
  redis.on("error", ignore);
  return { redis, close: () => redis.disconnect() };
}
