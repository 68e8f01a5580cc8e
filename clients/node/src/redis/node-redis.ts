import type {
  RedisClientOptions,
  RedisClientPoolType,
  RedisClientType,
  RedisClusterType,
  RedisSentinelType,
} from "redis";

import { type Driver, hostAndPort, prefixText, rootAddress } from "./driver.ts";

export type NodeRedis = RedisClientType | RedisClientPoolType | RedisClusterType | RedisSentinelType;

const BULK_STRING = "$".charCodeAt(0);

export function nodeRedisDriver(redis: NodeRedis): Driver {
  const breakers = new Set<(cause: unknown) => void>();
  if ("getMasterNode" in redis) {
    redis.on("topology-change", ({ type }: { type: string }) => {
      if (type === "MASTER_CHANGE") for (const onBreak of breakers) onBreak(new Error("the primary changed"));
    });
  }
  let pooled: unknown;

  async function create(address: string): Promise<RedisClientType> {
    if ("masters" in redis) {
      const { createClient } = await import("redis");
      return createClient(ownSettings(nodeSettings(redis, address)));
    }
    // Sentinels and pools keep their settings private, so one of their clients is copied.
    if ("getMasterNode" in redis) return copy(await redis._execute(false, async (client) => client));
    return copy("execute" in redis ? (pooled ??= await redis.execute((client) => client)) : redis);
  }

  return {
    prefix: prefixText(redis._keyPrefix),
    isCluster: "masters" in redis,
    seeds: () =>
      "masters" in redis
        ? [...redis.masters.map((node) => node.address), ...redis._options.rootNodes.map(rootAddress)]
        : [],

    async open(address, closed, onBreak) {
      const client = await create(address);
      if (closed.aborted) client.destroy();
      closed.throwIfAborted();
      breakers.add(onBreak);
      closed.addEventListener("abort", () => {
        breakers.delete(onBreak);
        client.destroy();
      });
      client.on("error", onBreak).unref();
      await client.connect();
      return (words) => client.sendCommand(words);
    },

    call(key, words) {
      if ("masters" in redis) return redis.sendCommand(key, false, words);
      return "getMasterNode" in redis ? redis.sendCommand(false, words) : redis.sendCommand(words);
    },
  };
}

function copy(original: unknown): RedisClientType {
  const client = original as RedisClientType;
  return client.duplicate(ownSettings(client.options));
}

/** As the cluster client merges them. */
function nodeSettings(cluster: RedisClusterType, address: string): RedisClientOptions {
  const { rootNodes, defaults, nodeAddressMap: map } = cluster._options;
  const mapped = () => (typeof map === "function" ? map(address) : map?.[address]);
  const node = rootNodes.find((root, index) => rootAddress(root, index) === address) ?? {
    socket: mapped() ?? hostAndPort(address),
  };
  return { ...defaults, ...node, socket: { ...defaults?.socket, ...node.socket } } as RedisClientOptions;
}

const ownSettings = (settings: RedisClientOptions): object => ({
  ...settings,
  RESP: 2,
  clientSideCache: undefined,
  commandOptions: { timeout: undefined, typeMapping: { [BULK_STRING]: Buffer } },
  commandsQueueMaxLength: undefined,
  emitInvalidate: false,
  maintNotifications: "disabled",
  pingInterval: undefined,
  socket: { ...settings.socket, reconnectStrategy: false, socketTimeout: undefined },
});
