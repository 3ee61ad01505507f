// BullMQ with its default options, which keep finished jobs. A tenth of the jobs have a priority.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Queue, Worker } from "bullmq";

/** @typedef {{ user: number, body: string }} Email */

const CONCURRENCY = 16;
const payloads = readFileSync("payloads.txt", "utf8").trimEnd().split("\n");
const connection = { host: "127.0.0.1", port: Number(process.env.SERVER_PORT) };

/** @type {Queue<Email, number>} */
const queue = new Queue("emails", { connection });

/** @returns {Promise<void>} */
async function fill() {
  const entries = payloads.entries();
  const produce = async () => {
    for (const [user, body] of entries) {
      await queue.add("send", { user, body }, { attempts: 3, priority: user % 10 === 0 ? 1 : 0 });
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, produce));
}

/** @returns {Promise<void>} */
async function work() {
  /** @type {import("bullmq").Processor<Email, number>} */
  const send = async ({ data }) => {
    assert.equal(data.body, payloads[data.user]);
    return data.body.length;
  };
  const worker = new Worker(queue.name, send, { connection, concurrency: CONCURRENCY });
  let left = payloads.length;
  await new Promise((resolve, reject) => {
    worker.on("completed", () => --left === 0 && resolve(undefined));
    worker.on("failed", (_job, error) => reject(error));
    worker.on("error", reject);
  });
  await worker.close();
  assert.equal(await queue.getCompletedCount(), payloads.length);
}

await (process.argv[2] === "fill" ? fill() : work());
await queue.close();
