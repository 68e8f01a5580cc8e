// Throwaway servers on loopback, from CACHEWALL_SERVER and CACHEWALL_MODULE.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const host = "127.0.0.1";
const BINARY = process.env.CACHEWALL_SERVER ?? "redis-server";
const MODULE = resolve(
  process.env.CACHEWALL_MODULE ?? join(import.meta.dirname, "../../../target/release/libcachewall.so"),
);
const PATIENCE_MS = 30_000;

export interface Server extends AsyncDisposable {
  port: number;
  url: string;
  signal(name: NodeJS.Signals): void;
}

export async function until(isTrue: () => unknown): Promise<void> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  while (!(await isTrue())) await sleep(10, undefined, { signal });
}

export async function freePort(): Promise<number> {
  await using listener = createServer().listen(0, host);
  await once(listener, "listening");
  return (listener.address() as AddressInfo).port;
}

export const startServer = (...config: string[]): Promise<Server> =>
  start(['save ""', `loadmodule "${MODULE}"`, ...config], []);

export const startSentinel = (...config: string[]): Promise<Server> => start(config, ["--sentinel"]);

async function start(config: string[], args: string[]): Promise<Server> {
  const port = await freePort();
  const folder = mkdtempDisposableSync(join(tmpdir(), "cachewall-"));
  const file = join(folder.path, "server.conf");
  writeFileSync(file, [`port ${port}`, `bind ${host}`, `dir "${folder.path}"`, ...config, ""].join("\n"));
  const child = spawn(BINARY, [file, ...args], { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "close").finally(() => folder.remove());
  let log = "";
  const ready = new Promise<true>((isReady) => {
    child.stdout.on("data", (text: Buffer) => {
      log += text.toString();
      if (/Ready to accept connections|Sentinel ID is/.test(log)) isReady(true);
    });
  });
  if ((await Promise.race([ready, exited])) !== true) {
    if (log.includes("Address already in use")) return start(config, args);
    throw new Error(`the server did not start:\n${log}`);
  }
  return {
    port,
    url: `redis://${host}:${port}`,
    signal: (name) => child.kill(name),
    async [Symbol.asyncDispose]() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}
