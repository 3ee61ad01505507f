"""Celery's tasks. As a program, `enqueue` sends a chord before any worker runs, and `check` does the rest."""

import sys

from celery import Celery, chord

from support import PATIENCE, SERVER, expect

app = Celery("celery_app", broker=f"{SERVER}/0", backend=f"{SERVER}/1")


@app.task
def square(number):
    return number * number


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True, max_retries=2)
def succeed_on_attempt(self, wanted):
    attempt = self.request.retries + 1
    if attempt < wanted:
        raise self.retry(exc=ValueError(f"attempt {attempt}"), countdown=0.05)
    return attempt


def sum_of_squares(count):
    return chord((square.s(number) for number in range(1, count + 1)), total.s())


def enqueue():
    sum_of_squares(20).apply_async(task_id="early-chord")


def check():
    expect(app.AsyncResult("early-chord").get(PATIENCE), 2870)
    # The worker is now idle, so these have to wake it.
    expect(sum_of_squares(10).delay().get(PATIENCE), 385)
    expect(succeed_on_attempt.delay(3).get(PATIENCE), 3)
    expect(repr(succeed_on_attempt.delay(4).get(PATIENCE, propagate=False)), "ValueError('attempt 3')")
    expect(app.control.ping(timeout=PATIENCE, limit=1), [{"worker@test": {"ok": "pong"}}])


if __name__ == "__main__":
    {"enqueue": enqueue, "check": check}[sys.argv[1]]()
