"""Celery, with the server as its broker and as the store of its results."""

import signal

from celery import Celery

from support import PAYLOADS, SERVER, run_phase

app = Celery("celery_app", broker=f"{SERVER}/0", backend=f"{SERVER}/1")
received: dict[int, str] = {}


@app.task(name="send")
def send(user: int, body: str) -> int:
    received[user] = body
    if len(received) == len(PAYLOADS):
        # The worker finishes this task before it stops.
        signal.raise_signal(signal.SIGTERM)
    return len(body)


def fill() -> None:
    for user, body in enumerate(PAYLOADS):
        send.delay(user, body)


def work() -> None:
    app.worker_main(["worker", "--pool=solo", "--without-mingle", "--loglevel=warning"])
    assert received == dict(enumerate(PAYLOADS)), "the tasks did not arrive as they were sent"


run_phase(fill, work)
