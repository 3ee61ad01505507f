import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

assert(process.env.SERVER_PORT, "SERVER_PORT is not set");
export const server = { host: "127.0.0.1", port: Number(process.env.SERVER_PORT) };

// In milliseconds. It only turns a hang into a failure.
export const PATIENCE = 45_000;

export async function waitUntil(what, condition) {
  const deadline = performance.now() + PATIENCE;
  while (!(await condition())) {
    assert(performance.now() < deadline, `gave up waiting for ${what}`);
    await setTimeout(10);
  }
}
