"""Django's cache, through its own Redis backend and through django-redis."""

from django.conf import settings
from django.core.cache import caches

from support import SERVER, expect, wait_until


def check_common_interface(cache):
    page = {"title": "Zoë", "body": bytes(range(256)) * 1000}
    cache.set("page", page)
    expect(cache.get("page"), page)
    expect(cache.get("page", "missing", version=2), "missing")
    expect([cache.add("page", "other"), cache.add("visits", 1)], [False, True])
    expect([cache.incr("visits", 10), cache.decr("visits")], [11, 10])

    cache.set_many({"a": 1, "b": [2], "c": 3.5})
    cache.delete_many(["a", "absent"])
    expect(cache.get_many(["a", "b", "c"]), {"b": [2], "c": 3.5})

    expect([cache.touch("b", 1), cache.touch("c", None), cache.touch("absent")], [True, True, False])
    wait_until("the entry to expire", lambda: not cache.has_key("b"))
    expect(cache.get_or_set("b", "fresh"), "fresh")
    expect(cache.get_or_set("c", "fresh"), 3.5)


def check_django_redis_extras(cache):
    cache.set_many({f"user:{number}": number for number in range(300)}, timeout=3600)
    assert 0 < cache.ttl("user:7") <= 3600
    expect([cache.persist("user:7"), cache.ttl("user:7")], [True, None])
    expect(sorted(cache.keys("user:?")), [f"user:{number}" for number in range(10)])
    expect(len(set(cache.iter_keys("user:*"))), 300)
    expect(cache.delete_pattern("user:*"), 300)
    with cache.lock("report"):
        expect(cache.lock("report").acquire(blocking=False), False)
    expect(cache.has_key("report"), False)


settings.configure(
    CACHES={
        "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": f"{SERVER}/0"},
        "django-redis": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": f"{SERVER}/1"},
    }
)
builtin, django_redis = caches["default"], caches["django-redis"]
check_common_interface(builtin)
check_common_interface(django_redis)
check_django_redis_extras(django_redis)

builtin.clear()
expect([builtin.get("visits"), django_redis.get("visits")], [None, 10])
