"""RQ, with a worker that does not fork for each job."""

from redis import Redis
from rq import Queue, SimpleWorker

from support import PAYLOADS, SERVER, run_phase

queue = Queue(connection=Redis.from_url(SERVER))


def send(user: int, body: str) -> int:
    assert body == PAYLOADS[user]
    return len(body)


def fill() -> None:
    for user, body in enumerate(PAYLOADS):
        queue.enqueue("rq_app.send", user, body)


def work() -> None:
    SimpleWorker([queue], connection=queue.connection).work(burst=True, logging_level="WARNING")
    assert queue.finished_job_registry.count == len(PAYLOADS), "some jobs did not finish"


if __name__ == "__main__":
    run_phase(fill, work)
