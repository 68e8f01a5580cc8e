// Installs the package outside the checkout, as the README says, with only one of the two clients.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import manifest from "../package.json" with { type: "json" };
import { startServer } from "../tools/servers.ts";

const PACKAGE = dirname(import.meta.dirname);
const QUIETLY = ["--prefer-offline", "--no-audit", "--no-fund"];
const FIRST_EXAMPLE = /```js\n(.*?)```/s.exec(readFileSync(join(PACKAGE, "README.md"), "utf8"))![1]!;

// It never closes its cache, which must not keep the process alive.
const WITH_REQUIRE = `
const { createCache } = require("cachewall");
const redis = new (require("ioredis"))(process.env.REDIS_URL);
createCache(redis).getOrLoad("k", () => "row").then(console.log).then(() => redis.quit());`;

const WITH_TYPES = `
import { createCache, json, tagged } from "cachewall";
import { Redis } from "ioredis";
const cache = createCache(new Redis(), { codec: json });
export const row: { id: number } | null = await cache.getOrLoad("k", async () => tagged({ id: 7 }, ["t"]));
// @ts-expect-error Without a codec, values are strings.
await createCache(new Redis()).getOrLoad("k", () => 7);`;

test("the package installs from a clone's folder and from an archive", async () => {
  await using server = await startServer();
  using folder = mkdtempDisposableSync(join(tmpdir(), "cachewall-"));
  const env = { ...process.env, REDIS_URL: server.url };
  const run = async (cwd: string, program: string, ...args: string[]) =>
    (await promisify(execFile)(program, args, { cwd, env, timeout: 120_000 })).stdout.trim();
  const project = (name: string, files: Record<string, string>) => {
    const path = join(folder.path, name);
    mkdirSync(path);
    for (const [file, text] of Object.entries({ "package.json": "{}", ...files }))
      writeFileSync(join(path, file), text);
    return path;
  };
  const pinned = (name: keyof typeof manifest.devDependencies) => `${name}@${manifest.devDependencies[name]}`;

  // The work tree is committed to a repository of its own, so that changes are tested before their commit.
  const [origin, clone] = [join(folder.path, "origin"), join(folder.path, "clone")];
  cpSync(PACKAGE, join(origin, "clients/node"), {
    recursive: true,
    filter: (path) => basename(path) !== "node_modules",
  });
  await run(origin, "git", "init");
  await run(origin, "git", "add", ".");
  await run(
    origin,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--message=test",
  );
  await run(folder.path, "git", "clone", `file://${origin}`, clone);
  const cloned = join(clone, "clients/node");

  const fromFolder = project("from-folder", { "first.mjs": FIRST_EXAMPLE });
  await run(fromFolder, "npm", "--prefix", cloned, "ci", ...QUIETLY);
  await run(fromFolder, "npm", "install", "--install-links", cloned, pinned("redis"), ...QUIETLY);
  assert.equal(await run(fromFolder, "node", "first.mjs"), "{ id: 7, name: 'Teapot' }");

  const fromArchive = project("from-archive", {
    "first.mjs": FIRST_EXAMPLE,
    "required.cjs": WITH_REQUIRE,
    "typed.mts": WITH_TYPES,
  });
  const archive = join(cloned, await run(cloned, "npm", "pack", "--silent"));
  await run(fromArchive, "npm", "install", archive, pinned("ioredis"), pinned("@types/node"), ...QUIETLY);
  assert.equal(await run(fromArchive, "node", "required.cjs"), "row");
  await run(
    fromArchive,
    join(PACKAGE, "node_modules/.bin/tsc"),
    "--noEmit",
    "--module",
    "nodenext",
    "--types",
    "node",
    "typed.mts",
  );
  await run(fromArchive, "npm", "install", pinned("redis"), ...QUIETLY);
  assert.equal(await run(fromArchive, "node", "first.mjs"), "{ id: 7, name: 'Teapot' }");
});
