"""What the Python programs share."""

import os
import time

SERVER = f"redis://127.0.0.1:{int(os.environ['SERVER_PORT'])}"

# In seconds. It only turns a hang into a failure.
PATIENCE = 45


def expect(actual, expected):
    assert actual == expected, f"got {actual!r}, expected {expected!r}"


def wait_until(what, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
