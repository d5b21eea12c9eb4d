"""The model is told what is known of a write: that it was done, that it was not, or that nobody knows."""

import itertools
import threading

import pytest
from support.api import document
from support.server import Answer

from toolcast import limits

WRITES = ("post", "put", "patch", "delete")


def redirect(status, location):
    return Answer(b"", status, {"location": location})


def cut(status):
    return Answer((b'{"id": ' * (1 // n) for n in (1, 0)), status)


async def write(api, method, *answers, **options):
    api.answers = list(answers)
    return await api.tools(document(f"{method} /to")).with_options(**options).call("op")


def verdict(result):
    if "unknown" in result.text:
        return "unknown"
    return "failed" if result.is_error else "done"


@pytest.mark.parametrize(
    ("methods", "status", "location", "then", "told"),
    [
        (["post"], 301, "/new", None, "failed"),
        (WRITES[1:], 301, "/new", "again", "done"),
        (["post"], 302, "/to/", None, "unknown"),
        (["post"], 302, "/to?saved=1", "GET", "unknown"),
        (["post"], 302, "/login", "GET", "unknown"),
        (WRITES[1:], 302, "/new", None, "unknown"),
        (WRITES, 303, "/to/", "GET", "done"),
        (WRITES, 307, "/new", "again", "done"),
        (WRITES, 308, "/to/", "again", "done"),
    ],
)
async def test_a_redirect_at_home(api, methods, status, location, then, told):
    for method in methods:
        api.methods.clear()
        result = await write(api, method, redirect(status, location), {"ok": 1})
        following = {None: [], "again": [method.upper()], "GET": ["GET"]}[then]
        assert (api.methods, verdict(result)) == ([method.upper(), *following], told)
        assert (result.is_error, result.value) == ((False, {"ok": 1}) if then else (True, None))


@pytest.mark.parametrize("method", WRITES)
async def test_a_redirect_to_another_host(api, elsewhere, method):
    told = [verdict(await write(api, method, redirect(status, elsewhere.url))) for status in (301, 302, 303, 307, 308)]
    assert (told, elsewhere.asked) == (["failed", "unknown", "done", "failed", "failed"], [])


@pytest.mark.parametrize(
    "page", [Answer(b"", 404), Answer(b"", 500), lambda _: 1 / 0, redirect(302, "/again")], ids=range(4)
)
@pytest.mark.parametrize(("status", "told"), [(303, "done"), (302, "unknown")])
async def test_a_failure_to_get_the_outcome_is_not_the_writes(api, page, status, told):
    result = await write(api, "post", redirect(status, "/orders/7"), page)
    assert (verdict(result), api.methods.count("POST")) == (told, 1)
    assert "/orders/7" in result.text


@pytest.mark.parametrize(
    ("status", "told"),
    [(303, "done"), *((each, "unknown") for each in (302, 500, 502, 504)), (400, "failed"), (503, "failed")],
)
async def test_a_status_alone(api, status, told):
    assert verdict(await write(api, "put", Answer(b"", status))) == told
    assert verdict(await write(api, "put", cut(status))) == told
    assert verdict(await write(api, "get", Answer(b"", status))) == "failed"


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["cut", "endless", "garbled", "slow", "slow page"])
async def test_an_accepted_write_whose_reply_cannot_be_read(api, monkeypatch, fault):
    monkeypatch.setattr(limits, "reply_bytes", 50_000)
    over = threading.Event()
    slow = Answer(iter(lambda: b"" if over.wait(0.05) else b" ", b""), 201)
    answers = {
        "cut": [cut(201)],
        "endless": [Answer(itertools.repeat(b"x" * 1000), 201)],
        "garbled": [Answer(b"not gzip", 201, {"content-encoding": "gzip"})],
        "slow": [slow],
        "slow page": [redirect(303, "/orders/7"), slow],
    }
    result = await write(api, "post", *answers[fault], timeout=3 if "slow" in fault else 60, retries=3)
    over.set()
    assert (result.is_error, result.value, api.methods.count("POST")) == (False, None, 1)
    assert "has accepted the POST" in result.text


async def test_a_write_with_no_answer_times_out_and_is_not_repeated(api):
    over = threading.Event()
    result = await write(api, "post", lambda _: over.wait(30) and {}, timeout=1, retries=3)
    over.set()
    assert ("timed out after 1 s" in result.text, "have taken effect" in result.text) == (True, True)
    assert len(api.asked) <= 1
