// BullMQ. `enqueue` adds a flow and a delayed job before any worker runs, and `check` does the rest.

import assert from "node:assert/strict";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { PATIENCE, server } from "./support.js";

const queueName = "work";
const options = { connection: server };
const queue = new Queue(queueName, options);

const processors = {
  square: (job) => job.data.number ** 2,
  total: async (job) => Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value),
  echo: (job) => job.data,
  succeedOnAttempt: (job) => {
    if (job.attemptsStarted < job.data.wanted) {
      throw new Error(`attempt ${job.attemptsStarted}`);
    }
    return job.attemptsStarted;
  },
};

async function enqueue() {
  const square = (number) => ({ queueName, name: "square", data: { number } });
  const total = (...children) => ({ queueName, name: "total", children });
  const flows = new FlowProducer(options);
  await flows.add({ ...total(square(1), total(square(2), square(3)), square(4)), opts: { jobId: "flow" } });
  await flows.close();
  await queue.add("echo", { text: "Zoë" }, { jobId: "tomorrow", delay: 86_400_000 });
}

async function check() {
  const counts = () => queue.getJobCounts("waiting", "waiting-children", "delayed", "completed", "failed");
  assert.deepEqual(await counts(), {
    waiting: 4,
    "waiting-children": 2,
    delayed: 1,
    completed: 0,
    failed: 0,
  });

  const events = new QueueEvents(queueName, { ...options, lastEventId: "0" });
  // An idle worker polls less often than the test waits, so only the server can wake it in time.
  const idle = { drainDelay: 3600, concurrency: 4 };
  const worker = new Worker(queueName, (job) => processors[job.name](job), { ...options, ...idle });
  const result = async (job) => (await job).waitUntilFinished(events, PATIENCE);

  assert.equal(await result(queue.getJob("flow")), 30);

  const tomorrow = await queue.getJob("tomorrow");
  assert.equal(await tomorrow.getState(), "delayed");
  await tomorrow.promote();
  assert.deepEqual(await result(tomorrow), { text: "Zoë" });

  const soon = await queue.add("echo", [1.5, null], { delay: 200 });
  assert.deepEqual(await result(soon), [1.5, null]);
  const { timestamp, processedOn } = await queue.getJob(soon.id);
  assert(processedOn >= timestamp + 200, "the delayed job ran early");

  const retries = { attempts: 3, backoff: { type: "exponential", delay: 20 } };
  assert.equal(await result(queue.add("succeedOnAttempt", { wanted: 3 }, retries)), 3);
  await assert.rejects(result(queue.add("succeedOnAttempt", { wanted: 4 }, retries)), /attempt 3/);

  assert.deepEqual(await counts(), {
    waiting: 0,
    "waiting-children": 0,
    delayed: 0,
    completed: 9,
    failed: 1,
  });
  await Promise.all([worker.close(), events.close()]);
}

await { enqueue, check }[process.argv[2]]();
await queue.close();
