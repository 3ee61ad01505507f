"""Django's own Redis cache, with sessions kept in it. Each visitor makes one request in each phase."""

from pathlib import Path

import django
from django.conf import settings
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.test import Client
from django.urls import path

from support import PAYLOADS, SERVER, run_phase

VISITORS_PER_ARTICLE = 10
SESSION_KEYS = Path("sessions.txt")


def render_article(user: int) -> str:
    first = user - user % VISITORS_PER_ARTICLE
    return "".join(PAYLOADS[first : first + VISITORS_PER_ARTICLE])


def show_article(user: int) -> HttpResponse:
    key = f"article:{user // VISITORS_PER_ARTICLE}"
    cache.add(f"{key}:views", 0)
    cache.incr(f"{key}:views")
    return HttpResponse(cache.get_or_set(key, lambda: render_article(user)))


def arrive(request: HttpRequest, user: int) -> HttpResponse:
    request.session.update({"user": user, "basket": PAYLOADS[user]})
    return show_article(user)


def come_back(request: HttpRequest) -> HttpResponse:
    """A quarter of the visitors log out, and the others change their session."""
    user = request.session["user"]
    assert request.session["basket"] == PAYLOADS[user]
    if user % 4 == 0:
        request.session.flush()
    else:
        request.session["has_returned"] = True
    return show_article(user)


def fill() -> None:
    client, keys = Client(), []
    for user in range(len(PAYLOADS)):
        client.cookies.clear()
        assert client.get(f"/arrive/{user}").text == render_article(user)
        keys.append(client.cookies[settings.SESSION_COOKIE_NAME].value)
    SESSION_KEYS.write_text("\n".join(keys))


def work() -> None:
    client = Client()
    for user, key in enumerate(SESSION_KEYS.read_text().split()):
        client.cookies[settings.SESSION_COOKIE_NAME] = key
        assert client.get("/come-back").text == render_article(user)


settings.configure(
    ALLOWED_HOSTS=["testserver"],
    CACHES={"default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": SERVER}},
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware"],
    ROOT_URLCONF=__name__,
    SECRET_KEY="benchmark",
    SESSION_ENGINE="django.contrib.sessions.backends.cache",
)
django.setup()
urlpatterns = [path("arrive/<int:user>", arrive), path("come-back", come_back)]
run_phase(fill, work)
