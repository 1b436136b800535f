"""The example packages, against a loopback server that is shaped like their services."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from qarig.core import run_suite
from qarig.plugin_platform import SUITE, Host, ManualClock, PluginHandlerError
from qarig.reference.plugins import ROOT


@pytest.fixture
def service():
    """`routes[path]` is a list of `(status, body)`, served in turn; the last one stays."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            sent = self.rfile.read(int(self.headers.get("content-length", 0)))
            query, token = dict(parse_qsl(url.query)), self.headers["authorization"]
            server.seen.append(SimpleNamespace(path=url.path, query=query, token=token, body=sent))
            answers = server.routes.get(url.path, [(404, {"code": 404, "message": "not found"})])
            status, body = answers.pop(0) if len(answers) > 1 else answers[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.seen, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


async def test_the_examples_pass_every_check_that_applies():
    report = await run_suite(SUITE, keep=False)
    others = [(r.id.partition("-")[0], r.outcome) for r in report.results if r.outcome != "pass"]
    skipped = {("gate.platform", "skip"), ("lifecycle.upgrade", "skip")}
    assert (report.run.error, set(others)) == (None, skipped)


def test_repeater(start_plugin, plugin_host):
    plugin, clock = start_plugin(ROOT / "repeater"), plugin_host.clock

    def echoes(room, *texts, own=False):
        event = {"conversationKey": room, "senderKey": "someone", "isSelf": own}
        answers = [plugin.emit("message", event | {"text": text}) for text in texts]
        return [(i, reply["content"]) for i, a in enumerate(answers) for reply in a["replies"]]

    assert echoes("a", "so  good", " so good", *["so good"] * 7) == [(3, "so good")]
    clock.advance(599)
    assert echoes("a", "", *"xxxx") == []
    assert echoes("b", *"xxxx") == [(3, "x")]
    clock.advance(1)
    assert echoes("a", *"yyyy") == [(3, "y")]
    for reset in ("", " ", "x" * 121, "a [CQ:face]", "!x", "！x", "/x"):
        assert echoes(f"room {reset}", *"xxx", reset, "x", *[reset] * 4) == []
    assert echoes("c", *"xxx") + echoes("c", "x", own=True) + echoes("c", *"xxx") == []
    clock.advance(601)
    assert echoes("c", *"xxxx") == [(3, "x")]


def test_ff14_market(start_plugin, service):
    def row(number, name):
        return {"row_id": number, "sheet": "Item", "fields": {"Name": name, "IsUntradable": False}}

    config = {
        "FF14_XIVAPI_BASE_URL": f"{service.url}/api",
        "FF14_XIVAPI_CHS_BASE_URL": f"{service.url}/chs",
        "FF14_UNIVERSALIS_BASE_URL": f"{service.url}/api/v2/",
        "FF14_DEFAULT_WORLD": "Odin",
    }
    listing = {"pricePerUnit": 90, "quantity": 3, "hq": True}
    service.routes = {
        "/api/search": [(200, {"results": [row(1, "Dark Iron Ingot"), row(5057, "Iron Ingot")]})],
        "/chs/search": [(200, {"results": []})],
        "/api/sheet/Item/5057": [(200, row(5057, "Iron Ingot"))],
        "/api/v2/Odin/5057": [
            (200, {"minPrice": 90, "currentAveragePrice": 95.5, "listings": [listing]}),
            (200, {"minPrice": 0, "currentAveragePrice": 0, "listings": [], "hasData": False}),
            (503, b""),
        ],
    }
    plugin = start_plugin(ROOT / "ff14_market", host=Host(config=config))
    price = plugin.call("price", {"item": "iron ingot", "hq": True})
    assert (price["item"]["id"], price["minPrice"], price["averagePrice"]) == (5057, 90, 95.5)
    assert price["listings"] == [{"price": 90, "quantity": 3, "hq": True, "world": "Odin"}]
    assert (service.seen[0].query["query"], service.seen[1].query["hq"]) == (
        'Name~"iron ingot"',
        "true",
    )
    assert plugin.call("price", {"item": 5057})["minPrice"] is None
    assert len(plugin.call("item", {"item": "ingot"})["candidates"]) == 2
    for unknown in ("黑铁锭", 999):
        assert plugin.call("item", {"item": unknown}) == {"item": None, "candidates": []}
    with pytest.raises(PluginHandlerError, match="answered 503"):
        plugin.call("price", {"item": 5057})
    with pytest.raises(PluginHandlerError, match="no market for Iron Ingot on Nowhere"):
        plugin.call("price", {"item": 5057, "world": "Nowhere"})


def test_fflogs(start_plugin, service):
    def character(value):
        return 200, {"data": {"characterData": {"character": value}}}

    def summary():
        return plugin.call("logs", {"name": "Some One", "server": "紫水栈桥"})

    ranking = {"encounter": {"name": "Boss"}, "rankPercent": 97.5, "totalKills": 3}
    unplayed = {"encounter": {"name": "Next"}, "rankPercent": None, "totalKills": 0}
    tokens = [(200, {"access_token": name, "expires_in": 3600}) for name in ("one", "two", "three")]
    service.routes = {
        "/oauth/token": [*tokens, (401, {"error": "invalid_client"})],
        "/api/v2/client": [
            character({"zoneRankings": {"rankings": [ranking, unplayed]}}),
            character(None),
            (401, {"error": "Unauthenticated."}),
            character({"zoneRankings": None}),
            (200, {"errors": [{"message": "Invalid region"}], "data": None}),
        ],
    }
    host = Host(
        config={
            "FFLOGS_BASE_URL": service.url,
            "FFLOGS_CLIENT_ID": "a",
            "FFLOGS_CLIENT_SECRET": "b",
        },
        dictionaries={
            "FFLOGS_REGIONS": [{"label": "中国", "value": "cn", "children": "CN"}],
            "CN": [{"label": "紫水栈桥", "value": "zishui"}],
        },
        clock=ManualClock(),
    )
    plugin = start_plugin(ROOT / "fflogs", host=host)
    assert summary()["encounters"] == [
        {"name": "Boss", "percentile": 97.5, "kills": 3, "job": None}
    ]
    assert service.seen[0].token == f"Basic {base64.b64encode(b'a:b').decode()}"
    assert service.seen[0].body == b"grant_type=client_credentials"
    variables = json.loads(service.seen[1].body)["variables"]
    assert variables == {"name": "Some One", "server": "zishui", "region": "CN"}
    host.clock.advance(3539)
    assert not summary()["found"]
    host.clock.advance(1)
    assert summary()["encounters"] == []
    used = [request.token.split()[1] for request in service.seen if "client" in request.path]
    assert used == ["one", "one", "two", "three"]
    with pytest.raises(PluginHandlerError, match="Invalid region"):
        summary()
    host.clock.advance(3600)
    with pytest.raises(PluginHandlerError, match="answered 401"):
        summary()


def test_bangdream(start_plugin, service):
    task, png = "bangdream.bestdori.sync-main-data", b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    songs = {
        "11": {
            "musicTitle": [None, "Star Song Again", None, None, None],
            "publishedAt": [None, "1", None, None, None],
            "jacketImage": ["Star"],
            "difficulty": {"0": {"playLevel": 7}},
        },
        "20": {"musicTitle": ["Ｓｔａｒ Song"], "publishedAt": ["1"], "jacketImage": ["b"]},
    }
    bundle = "musicjacket20_rip/assets-star-forassetbundle-startapp-musicjacket-musicjacket20"
    service.routes = {
        "/api/songs/all.7.json": [(502, b""), (200, songs), (200, {}), (500, b"")],
        f"/assets/en/musicjacket/{bundle}-star-jacket.png": [(200, png)],
        f"/assets/jp/musicjacket/{bundle}-b-jacket.png": [(200, b"<!DOCTYPE html>")],
    }
    host = Host(config={"BANGDREAM_TSUGU_BESTDORI_BASE_URL": service.url}, clock=ManualClock())
    plugin = start_plugin(ROOT / "bangdream", host=host)
    assert plugin.run_task(task) == {"songs": 2}
    for failure in ("is empty", "answered 500"):
        with pytest.raises(PluginHandlerError, match=failure):
            plugin.run_task(task)
    plugin.restart()
    assert [song["id"] for song in plugin.call("song", {"query": "star song"})["songs"]] == [20, 11]
    assert plugin.call("song", {"query": "moon"}) == {"total": 0, "songs": []}
    assert plugin.call("jacket", {"id": 11})["image"] == png
    for number in (20, 99):
        with pytest.raises(PluginHandlerError, match="no jacket"):
            plugin.call("jacket", {"id": number})
