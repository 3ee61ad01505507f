"""Replays four ways in which a cache fails its database, each without and with its defence.

    python3 examples/protect_a_database.py target/release/slabline

It needs redis-py. It starts a server of its own on loopback, puts a SQLite database behind it, and prints how
many queries reached the database. docs/defences.md explains each recipe.
"""

import argparse
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from redis import Redis
from redis.backoff import ConstantBackoff
from redis.exceptions import ConnectionError as Unreachable
from redis.retry import Retry

USERS = 1000
CLIENTS = 200
TTL_SECONDS = 300
# A real name is never empty, so the empty string can stand for "no such row".
NO_SUCH_ROW = ""
NO_SUCH_ROW_TTL_SECONDS = 60
# Only turns a hang into a failure.
PATIENCE_SECONDS = 30


class Database:
    """A table of users, and a count of the queries that SQLite ran on it."""

    def __init__(self, path: Path) -> None:
        self.queries = 0
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, check_same_thread=False)
        with self._connection:
            self._connection.execute("CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT NOT NULL)")
            rows = ((user, f"user {user}") for user in range(USERS))
            self._connection.executemany("INSERT INTO users VALUES (?, ?)", rows)
        self._connection.set_trace_callback(self._count)

    def _count(self, _statement: str) -> None:
        self.queries += 1

    def ids(self) -> list[int]:
        return [user for (user,) in self._connection.execute("SELECT id FROM users")]

    def name_of(self, user: int) -> str:
        with self._lock:
            row = self._connection.execute("SELECT name FROM users WHERE id = ?", (user,)).fetchone()
        return row[0] if row else NO_SUCH_ROW

    def close(self) -> None:
        self._connection.close()


class Application:
    """Ways to read a user's name through the cache."""

    def __init__(self, cache: Redis, database: Database) -> None:
        self.cache = cache
        self.database = database
        self.command: Callable[..., object] = cache.execute_command
        # Runs before each query, for a replay that needs the database to be slow.
        self.delay: Callable[[], object] = lambda: None

    def query(self, user: int) -> str:
        self.delay()
        return self.database.name_of(user)

    def read(self, user: int) -> str:
        """The usual cache-aside read, with no defence."""
        name = self.cache.get(f"user:{user}")
        if name is None and (name := self.query(user)):
            self.cache.set(f"user:{user}", name, ex=TTL_SECONDS)
        return str(name)

    def read_with_lease(self, user: int) -> str:
        while True:
            match self.command("LEASE.GET", f"user:{user}", PATIENCE_SECONDS * 1000, "WAIT", 5000):
                case [None, str(token)]:
                    name = self.query(user)
                    self.command("LEASE.SET", f"user:{user}", token, name, "EX", TTL_SECONDS)
                    return name
                case [str(name), _]:
                    return name

    def read_with_filter(self, user: int) -> str:
        return self.read(user) if self.command("BF.EXISTS", "users", user) else NO_SUCH_ROW

    def read_remembering_absence(self, user: int) -> str:
        name = self.cache.get(f"user:{user}")
        if name is None:
            name = self.query(user)
            self.cache.set(f"user:{user}", name, ex=TTL_SECONDS if name else NO_SUCH_ROW_TTL_SECONDS)
        return str(name)

    def read_throttled(self, caller: str, user: int) -> str | None:
        """Allows a caller a burst of 50 reads, and then one a minute."""
        match self.command("CL.THROTTLE", f"rate:{caller}", 49, 1, 60):
            case [0, *_]:
                return self.read(user)
            case _:
                return None


def avalanche(app: Application) -> None:
    """Warms the cache with every row at once, and counts the worst second as the keys expire."""
    with app.cache.pipeline(transaction=True) as warming:
        for user in range(USERS):
            warming.set(f"user:{user}", app.query(user), ex=TTL_SECONDS)
        warming.execute()
    due = defaultdict(list)
    for user in range(USERS):
        due[app.command("EXPIRETIME", f"user:{user}")].append(user)
    # To save the wait, the keys that would expire in each second are deleted, and then read again.
    worst = 0
    for users in due.values():
        app.database.queries = 0
        app.cache.delete(*(f"user:{user}" for user in users))
        for user in users:
            app.read(user)
        worst = max(worst, app.database.queries)
    app.database.queries = worst


def avalanche_with_jitter(app: Application) -> None:
    app.command("KEYRULE", "SET", "user:", "jitter", 20)
    avalanche(app)
    app.command("KEYRULE", "DEL", "user:")


def breakdown(app: Application, read: Callable[[int], str]) -> None:
    """All clients miss one key, and the database is so slow that it answers only once they have."""

    def misses() -> int:
        return int(app.cache.info("stats")["keyspace_misses"])

    all_missed, target = threading.Event(), misses() + CLIENTS
    app.delay = lambda: all_missed.wait(PATIENCE_SECONDS)
    with ThreadPoolExecutor(CLIENTS) as clients:
        names = clients.map(read, [7] * CLIENTS)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while misses() < target and time.monotonic() < deadline:
            time.sleep(0.01)
        all_missed.set()
        assert set(names) == {"user 7"}


def penetration(read: Callable[[int], str]) -> None:
    """Asks five times for each of 400 rows that do not exist."""
    for user in list(range(USERS, USERS + 400)) * 5:
        assert read(user) == NO_SUCH_ROW


def penetration_with_filter(app: Application) -> None:
    app.command("BF.RESERVE", "users", 0.01, USERS)
    app.command("BF.MADD", "users", *app.database.ids())
    app.database.queries = 0
    penetration(app.read_with_filter)


def flood(read: Callable[[int], object]) -> None:
    """One caller walks through the whole table, none of which is cached."""
    for user in range(USERS):
        read(user)


REPLAYS: list[tuple[str, str, Callable[[Application], None]]] = [
    ("avalanche, worst second", "none", avalanche),
    ("avalanche, worst second", "jitter", avalanche_with_jitter),
    ("breakdown", "none", lambda app: breakdown(app, app.read)),
    ("breakdown", "lease", lambda app: breakdown(app, app.read_with_lease)),
    ("penetration", "none", lambda app: penetration(app.read)),
    ("penetration", "cached absence", lambda app: penetration(app.read_remembering_absence)),
    ("penetration", "Bloom filter", penetration_with_filter),
    ("flood", "none", lambda app: flood(app.read)),
    ("flood", "rate limit", lambda app: flood(lambda user: app.read_throttled("crawler", user))),
]


@contextmanager
def serve(program: str, folder: str) -> Iterator[Redis]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = {"bind": "127.0.0.1", "port": port, "dir": folder, "appendonly": "no", "loglevel": "warning"}
    arguments = [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen([program, *arguments, "--save", ""]) as server:
        try:
            cache = Redis(
                host="127.0.0.1",
                port=port,
                decode_responses=True,
                max_connections=CLIENTS + 1,
                socket_timeout=PATIENCE_SECONDS,
                # Until the server listens.
                retry=Retry(ConstantBackoff(0.05), PATIENCE_SECONDS * 20, (Unreachable,)),
            )
            with cache:
                # The replays flush it, so it must not be another server that took the port first.
                if cache.info("server")["process_id"] != server.pid:
                    raise SystemExit(f"Another server has taken port {port}. Try again.")
                yield cache
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description="Counts the queries that reach a database behind Slabline.")
    parser.add_argument("slabline", help="the server's program")
    program = shutil.which(parser.parse_args().slabline)
    if program is None:
        parser.error("there is no such program; `cargo build --release` makes target/release/slabline")
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder, "users.db"))) as database,
        serve(program, folder) as cache,
    ):
        print(f"{'Failure':<25}{'Defence':<16}Queries")
        for failure, defence, replay in REPLAYS:
            cache.flushall()
            database.queries = 0
            replay(Application(cache, database))
            print(f"{failure:<25}{defence:<16}{database.queries:>7}")


if __name__ == "__main__":
    main()
