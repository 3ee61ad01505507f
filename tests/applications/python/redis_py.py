"""redis-py's own recipes, over the RESP version that the argument names."""

import sys
from concurrent.futures import ThreadPoolExecutor

from redis import Redis, WatchError
from redis.cache import CacheConfig

from support import PATIENCE, SERVER, expect, wait_until

PROTOCOL = int(sys.argv[1])


def connect(**options):
    return Redis.from_url(
        SERVER, protocol=PROTOCOL, decode_responses=True, socket_timeout=PATIENCE, **options
    )


def run_100_times_on_4_threads(work):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: work(), range(100)))


def check_lock(client):
    def increment():
        with client.lock("lock", timeout=3600, sleep=0.001, blocking_timeout=PATIENCE):
            client.set("locked", int(client.get("locked") or 0) + 1)

    run_100_times_on_4_threads(increment)
    expect(client.get("locked"), "100")

    abandoned, successor = client.lock("lock", timeout=0.05), client.lock("lock", timeout=3600)
    assert abandoned.acquire(blocking=False)
    assert successor.acquire(blocking_timeout=PATIENCE)
    expect([abandoned.owned(), successor.owned()], [False, True])
    successor.extend(3600)
    assert client.ttl("lock") > 3600


def check_watch(client):
    def increment(pipeline):
        value = int(pipeline.get("watched") or 0)
        pipeline.multi()
        pipeline.set("watched", value + 1)

    run_100_times_on_4_threads(lambda: client.transaction(increment, "watched"))
    expect(client.get("watched"), "100")

    with client.pipeline() as pipeline:
        pipeline.watch("watched")
        increment(pipeline)
        client.set("watched", 0)
        try:
            pipeline.execute()
        except WatchError:
            expect(client.get("watched"), "0")
        else:
            raise AssertionError("the transaction ran although its key had changed")


def check_pubsub(client):
    with client.pubsub() as subscriber:

        def receive():
            message = subscriber.get_message(timeout=PATIENCE)
            return message["type"], message["channel"], message["data"]

        subscriber.subscribe("news")
        subscriber.psubscribe("sport.*")
        expect([receive(), receive()], [("subscribe", "news", 1), ("psubscribe", "sport.*", 2)])
        expect([client.publish(channel, "héllo") for channel in ["news", "other", "sport.ski"]], [1, 0, 1])
        expect([receive(), receive()], [("message", "news", "héllo"), ("pmessage", "sport.ski", "héllo")])


def check_consumer_group(client):
    def read(consumer, **options):
        reply = client.xreadgroup("billing", consumer, {"orders": ">"}, **options)
        return reply["orders"][0] if PROTOCOL == 3 else reply[0][1]

    def add_order(number):
        fields = {"number": str(number)}
        return client.xadd("orders", fields), fields

    client.xgroup_create("orders", "billing", mkstream=True)
    with ThreadPoolExecutor(1) as pool:
        blocked = pool.submit(read, "crashes", block=PATIENCE * 1000)
        wait_until("the consumer to block", lambda: client.info("clients")["blocked_clients"] == 1)
        first = add_order(0)
        expect(blocked.result(), [first])

    rest = [add_order(number) for number in range(1, 10)]
    expect(read("works"), rest)
    expect(client.xack("orders", "billing", *dict(rest)), 9)
    expect(client.xpending("orders", "billing")["consumers"], [{"name": "crashes", "pending": 1}])
    expect(client.xautoclaim("orders", "billing", "works", min_idle_time=0), ["0-0", [first], []])
    expect(client.xack("orders", "billing", first[0]), 1)
    [group] = client.xinfo_groups("orders")
    expect([group[field] for field in ["consumers", "pending", "entries-read", "lag"]], [2, 0, 10, 0])


def check_bloom_filter(client):
    filters, items = client.bf(), [f"user:{number}" for number in range(500)]
    assert filters.create("users", 0.000001, 100, expansion=4)
    expect([filters.add("users", "alice"), filters.add("users", "alice")], [1, 0])
    expect(filters.madd("users", *items), [1] * 500)
    expect(filters.insert("few", ["a", "b", "a"], capacity=2, error=0.001, noScale=True), [1, 1, 0])
    expect([filters.exists("users", "alice"), filters.card("users")], [1, 501])
    info = filters.info("users")
    expect(info["Number of filters" if isinstance(info, dict) else "filterNum"], 3)

    iterator, piece = filters.scandump("users", 0)
    while iterator:
        filters.loadchunk("copy", iterator, piece)
        iterator, piece = filters.scandump("users", iterator)
    expect(filters.mexists("copy", "mallory", *items), [0] + [1] * 500)


def check_client_side_cache(client):
    cached = connect(cache_config=CacheConfig())
    client.set("price", "10")
    hits = client.info("stats")["keyspace_hits"]
    expect([cached.get("price") for _ in range(5)], ["10"] * 5)
    expect(client.info("stats")["keyspace_hits"], hits + 1)
    client.set("price", "12")
    wait_until("the cached price to be invalidated", lambda: cached.get("price") == "12")


for check in [check_lock, check_watch, check_pubsub, check_consumer_group, check_bloom_filter]:
    check(connect())
if PROTOCOL == 3:
    check_client_side_cache(connect())
