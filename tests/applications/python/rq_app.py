"""RQ. `enqueue` adds jobs before any worker runs, `work` is the worker, and `check` does the rest."""

import sys

from redis import Redis
from rq import Queue, Retry, Worker, get_current_job
from rq.scheduler import RQScheduler

from support import PATIENCE, SERVER, expect, wait_until

queue = Queue(connection=Redis.from_url(SERVER))


def succeed_on_attempt(wanted):
    job = get_current_job()
    attempt = job.connection.incr(f"attempts:{job.id}")
    if attempt < wanted:
        raise ValueError(f"attempt {attempt}")
    return attempt


def square_dependency():
    return get_current_job().dependency.return_value() ** 2


def enqueue():
    flaky = queue.enqueue("rq_app.succeed_on_attempt", 3, job_id="flaky", retry=Retry(max=2, interval=[0, 1]))
    dependent = queue.enqueue("rq_app.square_dependency", job_id="dependent", depends_on=flaky)
    expect(dependent.get_status(), "deferred")


def work():
    Worker([queue], connection=queue.connection).work()


def check():
    # The worker's own scheduler is a process, which would outlive the worker when that is killed.
    scheduler = RQScheduler([queue], connection=queue.connection)
    scheduler.acquire_locks()
    flaky, dependent = queue.fetch_job("flaky"), queue.fetch_job("dependent")

    def schedule_until_finished():
        scheduler.enqueue_scheduled_jobs()
        return dependent.is_finished

    wait_until("the dependent job", schedule_until_finished)
    expect([flaky.return_value(), dependent.return_value()], [3, 9])

    doomed = queue.enqueue("rq_app.succeed_on_attempt", 3, retry=Retry(max=1))
    assert doomed.latest_result(timeout=PATIENCE), "the job has no result"
    wait_until("the last attempt", lambda: doomed.is_failed)
    assert "ValueError: attempt 2" in doomed.latest_result().exc_string

    expect(set(queue.finished_job_registry.get_job_ids()), {"flaky", "dependent"})
    expect(queue.failed_job_registry.get_job_ids(), [doomed.id])
    expect([queue.count, queue.deferred_job_registry.count, queue.scheduled_job_registry.count], [0, 0, 0])


if __name__ == "__main__":
    {"enqueue": enqueue, "work": work, "check": check}[sys.argv[1]]()
