import slotOf from "cluster-key-slot";
import type { Cluster, ClusterNode, Redis, RedisOptions } from "ioredis";

import { type Driver, hostAndPort, prefixText, rootAddress } from "./driver.ts";

export type Ioredis = Redis | Cluster;

const OWN_SETTINGS = {
  commandTimeout: undefined,
  disconnectTimeout: 0,
  enableAutoPipelining: false,
  enableOfflineQueue: false,
  keyPrefix: "",
  lazyConnect: true,
  maintNotifications: "disabled",
  protocol: 2,
  reconnectOnError: null,
  replyMapping: "legacy",
  retryStrategy: null,
  role: "master",
  sentinelRetryStrategy: () => null,
  socketTimeout: undefined,
  stringNumbers: false,
} satisfies RedisOptions;

const isCluster = (redis: Ioredis): redis is Cluster => redis.isCluster;
const rootsOf = (cluster: Cluster) => cluster["startupNodes"] as ClusterNode[];
const addressOf = ({ options }: Redis) => `${options.host}:${options.port}`;

export function ioredisDriver(redis: Ioredis): Driver {
  let sentinels = isCluster(redis) ? undefined : redis.options.sentinels;

  return {
    prefix: prefixText(redis.options.keyPrefix),
    isCluster: redis.isCluster,
    seeds: () =>
      isCluster(redis) ? [...redis.nodes("master").map(addressOf), ...rootsOf(redis).map(rootAddress)] : [],

    async open(address, closed, onBreak) {
      const model = isCluster(redis) ? await nodeModel(redis, address) : redis;
      closed.throwIfAborted();
      const client = model.duplicate({ ...OWN_SETTINGS, sentinels });
      const tried = sentinels;
      closed.addEventListener("abort", () => {
        // A frozen sentinel would otherwise be asked first by every new connection, and use up its time.
        if (tried && !client.stream) sentinels = [...tried.slice(1), ...tried.slice(0, 1)];
        client.disconnect();
      });
      client.on("error", onBreak).on("close", () => onBreak(new Error("the connection was closed")));
      await client.connect();
      const { stream } = client;
      stream.unref();
      return (words) => {
        // Commands that follow another at once go out in one write.
        if (client.commandQueue.length && !stream.writableCorked) {
          stream.cork();
          process.nextTick(() => stream.uncork());
        }
        return client.callBuffer(words[0], words.slice(1));
      };
    },

    // ioredis finds no key in a command that it does not know, and so would send it to any node.
    async call(key, [name, ...args]) {
      const { Command } = await import("ioredis");
      const command = new Command(name, args, { replyEncoding: "utf8" });
      command.getSlot = () => slotOf(key);
      return redis.sendCommand(command);
    },
  };
}

/** An unconnected client with the settings that the cluster client would give that node. */
async function nodeModel(cluster: Cluster, address: string): Promise<Redis> {
  const { Redis } = await import("ioredis");
  const { natMap, redisOptions } = cluster.options;
  // The constructor takes a port, a URL or an object, and the first setting wins.
  const model = (node: ClusterNode) => new Redis(node as string, { ...redisOptions, lazyConnect: true });
  const roots = rootsOf(cluster).map(model);
  const root = roots.find((each, index) => rootAddress(each, index) === address);
  if (root) return root;
  const node = model(
    (typeof natMap === "function" ? natMap(address) : natMap?.[address]) ?? hostAndPort(address),
  );
  return roots.find((each) => addressOf(each) === addressOf(node)) ?? node;
}
