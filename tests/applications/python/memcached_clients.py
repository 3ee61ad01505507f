"""pymemcache, alone and under Django, on the two ports that are its arguments."""

import sys

from django.conf import settings
from django.core.cache import cache
from pymemcache import serde
from pymemcache.client.base import Client
from pymemcache.client.hash import HashClient
from pymemcache.exceptions import MemcacheServerError

from support import PATIENCE, expect, wait_until

SERVERS = [("127.0.0.1", int(port)) for port in sys.argv[1:]]


def check_one_server(client):
    page = {"title": "Zoë", "body": bytes(range(256)) * 1000}
    client.set("page", page)
    client.set_many({"text": "Zoë", "number": 41, "bytes": b"\r\nEND\r\n"})
    expect(client.get("page"), page)
    expect(client.get_many(["text", "bytes", "absent"]), {"text": "Zoë", "bytes": b"\r\nEND\r\n"})
    expect([client.incr("number", 1), client.get("number"), client.decr("number", 99)], [42, 42, 0])
    expect([client.add("text", "x", noreply=False), client.append("text", "!", noreply=False)], [False, True])

    value, token = client.gets("text")
    expect(value, "Zoë!")
    expect([client.cas(key, "new", token) for key in ["text", "text", "absent"]], [True, False, None])
    expect(client.touch("text", 1, noreply=False), True)
    wait_until("the item to expire", lambda: client.get("text") is None)

    client.set("page", bytes(2 << 20))
    expect(client.get("page"), None)
    try:
        client.set("page", bytes(2 << 20), noreply=False)
    except MemcacheServerError as error:
        expect(error.args, (b"object too large for cache",))
    else:
        raise AssertionError("an oversized item was stored")
    expect(client.stats()[b"curr_items"], 2)
    expect(client.stats("settings")[b"item_size_max"], 1 << 20)
    client.flush_all(noreply=False)


def check_fleet(fleet):
    items = {f"user:{number}": [number] for number in range(1000)}
    expect(fleet.set_many(items, noreply=False), [])
    expect(fleet.get_many(list(items)), items)
    counts = [Client(server, timeout=PATIENCE).stats()[b"curr_items"] for server in SERVERS]
    assert sum(counts) == len(items) and min(counts) > 300, counts
    fleet.delete_many(list(items))
    expect(fleet.get_many(list(items)), {})


def check_django():
    backend = "django.core.cache.backends.memcached.PyMemcacheCache"
    locations = [f"{host}:{port}" for host, port in SERVERS]
    settings.configure(CACHES={"default": {"BACKEND": backend, "LOCATION": locations}})
    cache.set_many({"a": 1, "b": [2]})
    expect([cache.incr("a", 10), cache.add("b", 0), cache.touch("b", None)], [11, False, True])
    expect(cache.get_many(["a", "b", "c"]), {"a": 11, "b": [2]})
    cache.clear()
    expect(cache.get_many(["a", "b"]), {})


check_one_server(Client(SERVERS[0], serde=serde.pickle_serde, timeout=PATIENCE))
check_fleet(HashClient(SERVERS, serde=serde.pickle_serde, timeout=PATIENCE))
check_django()
