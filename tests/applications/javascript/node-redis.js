// node-redis's client-side cache: it spares the server repeated reads, and hears of every kind of change.

import assert from "node:assert/strict";
import { BasicClientSideCache, createClient } from "redis";
import { server, waitUntil } from "./support.js";

const cache = new BasicClientSideCache();
const reader = await createClient({ socket: server, RESP: 3, clientSideCache: cache }).connect();
const writer = await createClient({ socket: server }).connect();

async function checkInvalidation(what, { read, before, change, after }) {
  assert.deepEqual(await read(), before);
  const hits = cache.stats().hitCount;
  assert.deepEqual(await read(), before);
  assert.equal(cache.stats().hitCount, hits + 1, "the second read went to the server");

  const size = cache.size();
  await change();
  await waitUntil(`an invalidation after ${what}`, () => cache.size() < size);
  assert.deepEqual(await read(), after);
}

const price = () => reader.get("price");
await checkInvalidation("creating a key", {
  read: price,
  before: null,
  change: () => writer.set("price", "10"),
  after: "10",
});
await checkInvalidation("a script's write", {
  read: price,
  before: "10",
  change: () => writer.eval("return redis.call('INCRBY', KEYS[1], 2)", { keys: ["price"] }),
  after: "12",
});
await checkInvalidation("the reader's own write", {
  read: price,
  before: "12",
  change: () => reader.set("price", "15"),
  after: "15",
});

await writer.hSet("user", { name: "Zoë" });
await checkInvalidation("a transaction", {
  read: async () => ({ ...(await reader.hGetAll("user")) }),
  before: { name: "Zoë" },
  change: () =>
    writer.multi().hSet("user", { city: "Köln" }).zAdd("scores", { value: "Zoë", score: 1.5 }).exec(),
  after: { name: "Zoë", city: "Köln" },
});
await checkInvalidation("FLUSHALL", {
  read: () => reader.zScore("scores", "Zoë"),
  before: 1.5,
  change: () => writer.flushAll(),
  after: null,
});

// All reads but the first stay in the cache, so the server has to notice the expiry by itself.
await writer.set("offer", "open", { expiration: { type: "PX", value: 500 } });
await waitUntil("an invalidation after expiry", async () => (await reader.get("offer")) === null);

await Promise.all([reader.close(), writer.close()]);
