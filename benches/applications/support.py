"""What the Python programs share."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

SERVER = f"redis://127.0.0.1:{int(os.environ['SERVER_PORT'])}"
PAYLOADS = Path("payloads.txt").read_text().split()


def run_phase(fill: Callable[[], None], work: Callable[[], None]) -> None:
    {"fill": fill, "work": work}[sys.argv[1]]()
