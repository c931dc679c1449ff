"""Who gets the page, its data and its playground."""

import json

import pytest
from yarl import URL

from gateway.access.keys import Keys
from gateway.access.operators import admit_operator
from gateway.config import load
from gateway.dashboard.endpoints import ENDPOINTS
from gateway.record import Record
from normalizers.errors import GatewayError
from normalizers.repairs import Repairs
from tests.gateway.dashboard.reading import ADMIN, CAPTURE, KEYS, USER, bearer, data, numbers
from tests.harness import HI

GUARDED = [each for each in ENDPOINTS if each.path not in ("/", "/favicon.ico", "/ui/static/*")]
CHAT = json.dumps({"model": "m", "messages": HI})


async def statuses(weir, headers=None, url=None):
    """Of every route that needs a key."""
    found, (ended,) = set(), numbers(weir)[:1]
    pending = Record("pending", Repairs({}))
    weir.service.telemetry.journal.begin(pending, lambda: None)
    for method, path, *_ in GUARDED:
        path = path.replace("*", str(pending.number if "cancel" in path else ended))
        body = CHAT if method == "POST" else None
        async with weir.http.request(method, (url or weir.admin_url) + path, data=body, headers=headers) as response:
            found.add(response.status)
    return found


async def captured(rig, **config):
    weir = await rig.weir(**{"admin": CAPTURE, **config})
    await weir.post("/v1/chat/completions", bearer(USER), messages=HI)
    return weir


@pytest.mark.parametrize(("key", "status"), [(None, 401), ("wrong", 401), (USER, 403), (ADMIN, 200)])
async def test_an_admin_key_is_needed_once_there_is_one(rig, key, status):
    assert await statuses(await captured(rig, keys=KEYS), key and bearer(key)) == {status}


async def test_a_refusal_is_the_same_page_with_no_data(rig):
    weir = await captured(rig, keys=KEYS)
    pages = [await weir.http.get(f"{weir.url}/ui", headers=headers) for headers in ({}, bearer(ADMIN))]
    assert ([page.status for page in pages], await pages[0].text()) == ([401, 200], await pages[1].text())
    assert all("default-src 'none'" in page.headers["Content-Security-Policy"] for page in pages)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "rebound.example:9", "Origin": "http://rebound.example:9"}, 401),
        ({"Host": "localhost.example"}, 401),
        ({"Host": "unix"}, 401),
        ({"Host": "[broken"}, 401),
        ({"Origin": "https://other.example"}, 401),
        ({"Host": "localhost:9", "Origin": "http://localhost:10"}, 401),
        ({"Origin": "null"}, 401),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
        ({"forwarded": "for=192.0.2.1"}, 401),
        ({"Via": "1.1 proxy"}, 401),
    ],
)
async def test_without_keys_only_this_machine_is_let_in(rig, headers, status):
    assert await statuses(await captured(rig, cors_origins=["*"]), headers) == {status}


@pytest.mark.parametrize("where", [{"listen": "0.0.0.0:8080"}, {"admin": {"listen": "0.0.0.0:9090"}}])
def test_beyond_loopback_it_is_closed_without_an_admin_key(where):
    parts = {"backends": {"b": {"url": "http://127.0.0.1:9"}}, "models": {"m": {"targets": [{"backend": "b"}]}}}
    config = load.from_data({**parts, **where, "keys": {"app": KEYS["app"]}})
    with pytest.raises(GatewayError, match="needs an admin key"):
        admit_operator({"Host": "localhost", **bearer(USER)}, config, Keys(config))


async def test_it_moves_to_its_own_port(rig):
    weir = await captured(rig, admin={"listen": "127.0.0.1:0", **CAPTURE})
    assert (await statuses(weir), await statuses(weir, url=weir.url)) == ({200}, {404})


async def test_only_the_playground_is_logged_counted_and_limited(rig, log):
    weir = await rig.weir(keys={"ops": KEYS["ops"] | {"requests_per_minute": 1}})
    replies = [await weir.post("/ui/playground", bearer(ADMIN), messages=HI) for _ in range(2)]
    await data(weir, "overview", ADMIN)
    listed = (await data(weir, "requests", ADMIN))["requests"]
    assert [reply.status for reply in replies] == [each["status"] for each in reversed(listed)] == [200, 429]
    assert [(line["path"], line["key"]) for line in log if line["event"] == "request"] == [
        ("/ui/playground", "ops")
    ] * 2


async def test_the_playground_is_no_way_around_the_keys(rig):
    weir = await rig.weir(keys={"app": KEYS["app"]})
    replies = [await weir.post("/ui/playground", headers, messages=HI) for headers in (None, bearer(USER))]
    assert ([reply.status for reply in replies], (await data(weir, "about"))["asks_for_keys"]) == ([401, 200], True)


@pytest.mark.parametrize("name", ["../assets.py", "%2e%2e/static/app.js", "lib", "none.js", "app.js%00"])
async def test_only_the_pages_own_files_are_served(rig, name):
    weir = await rig.weir()
    async with weir.http.get(URL(f"{weir.url}/ui/static/{name}", encoded=True)) as response:
        assert response.status == 404


async def test_a_closing_slash_leads_to_the_page(rig):
    weir = await rig.weir()
    async with weir.http.get(f"{weir.url}/ui/") as response:
        assert (response.status, response.url.path) == (200, "/ui")


@pytest.mark.parametrize("admin", [{}, {"listen": "127.0.0.1:0"}], ids=["one port", "two ports"])
async def test_the_root_answers_a_probe_and_points_only_to_a_page_that_is_there(rig, admin):
    weir = await rig.weir(keys=KEYS, admin=admin)
    for url in (weir.url, weir.admin_url):
        async with weir.http.get(url, headers={"Accept": "text/html"}, allow_redirects=False) as response:
            assert (response.status, (await response.text()).startswith("weir is running")) == (200, True)
            assert ("Refresh" in response.headers) == (url == weir.admin_url)
