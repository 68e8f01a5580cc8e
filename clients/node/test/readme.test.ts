// Runs the README's examples after the first, which install.test.ts runs, as one program.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import * as cachewall from "../src/index.ts";
import { until } from "../tools/servers.ts";
import { PATIENT, testEach } from "./setup.ts";

const readme = readFileSync(new URL("../README.md", import.meta.url), "utf8");
const [, ...examples] = readme
  .matchAll(/```js\n(.*?)```/gs)
  .map(([, code]) => code!.replace(/^import (.*) from "cachewall"/, "const $1 = cachewall"));
const program = `export default async ({ cachewall, cache, db, redis }) => {
  ${examples.join("")}
  return { seven, eight, showProduct, productIds, id };
}`;

function newDatabase() {
  const products = new Map([7, 9].map((id) => [id, { id, shopId: 1, stock: 5 }]));
  const db = {
    queries: 0,
    selectProduct: (id: number) => (db.queries++, structuredClone(products.get(id))),
    selectProducts: (ids: number[]) => ids.flatMap((id) => db.selectProduct(id) ?? []),
    selectIds: (after: number) => [...products.keys()].filter((id) => id > after),
    setStock: (id: number, stock: number) => (products.get(id)!.stock = stock),
    insertProduct: () => (products.set(10, { id: 10, shopId: 1, stock: 0 }), 10),
    transaction: (work: (tx: unknown) => unknown): unknown => work(db),
  };
  return db;
}

testEach("the README's examples", async (redis) => {
  await using cache = cachewall.createCache(redis, { codec: cachewall.json, ...PATIENT });
  const db = newDatabase();
  const { default: run } = await import(`data:text/javascript,${encodeURIComponent(program)}`);
  const { seven, eight, showProduct, productIds, id } = await run({ cachewall, cache, db, redis });
  assert.deepEqual([seven.stock, eight, (await showProduct("ada", 7)).stock], [5, null, 4]);

  await until(() => productIds.isTrusted());
  const read = (each: number) =>
    cache.getOrLoad(`product:${each}`, () => db.selectProduct(each), { filter: productIds, id: each });
  db.queries = 0;
  assert.deepEqual([(await read(id))?.id, await read(405), db.queries], [10, null, 1]);

  let missing = 1000;
  await until(async () => (await showProduct("scanner", missing++)) === "banned");
  assert.ok(missing > 1020);
  assert.equal(await showProduct("scanner", 7), "banned");
});
