import threading
from typing import get_args

import pytest

from qarig.core import Policy
from qarig.plugin_platform import Host, HostMethod, PluginHandlerError, Worker, hookimpl
from qarig.plugin_platform.host_api.methods import NEEDS
from qarig.plugin_platform.packages.manifest import Permission

ALL = list(get_args(Permission))


def relay(plugin):
    return lambda *call: plugin.call("relay", list(call))


def test_each_method_needs_its_permission_and_a_handler_narrows_them(package, start_plugin):
    narrow = {"key": "sample.narrow", "handlerName": "relay", "permissions": ["bot.reply"]}
    plugin = start_plugin(package(permissions=ALL, operations=[narrow]))
    bare = relay(start_plugin(package("bare")))
    for method, needed in NEEDS.items():
        assert (plugin.call("sample.narrow", [method]) == {"code": "denied"}) is bool(needed)
        assert (bare(method) == {"code": "denied"}) is bool(needed)
        assert plugin.call("relay", [method]) == {"code": "bad_arguments"}
    assert bare("format_disk") == {"code": "unknown_method"}


def test_only_declared_config_is_readable(package, start_plugin, plugin_host):
    plugin_host.config.update(A="1", B="2")
    ask = relay(start_plugin(package(permissions=ALL, runtime={"configKeys": ["A", "C"]})))
    assert ask("get_config_many", ["A", "C"]) == {"value": {"A": "1", "C": None}}
    assert ask("get_config", "B") == ask("get_config_many", ["B"]) == {"code": "undeclared_key"}


def test_files_stay_in_the_package_and_the_storage(package, start_plugin, tmp_path):
    folder = package(permissions=ALL)
    (tmp_path / "private.json").write_text("1")
    plugin = start_plugin(folder)
    ask, before = relay(plugin), (folder / "plugin.json").read_bytes()
    for place in (folder, plugin.storage):
        (place / "link").symlink_to(tmp_path)
    ask("write_json_file", "plugin.json", {"a": 1})
    ask("rename_file", "plugin.json", "deep/b.json")
    assert ask("read_json_file", "deep/b.json") == {"value": {"a": 1}}
    assert ask("read_json_file", "plugin.json") == {"code": "not_found"}
    assert ask("write_json_file", "deep/b.json", b"bytes") == {"code": "not_json"}
    assert ask("read_asset_file", "plugin.json") == {"value": before}
    for path in ("../../private.json", "link/private.json", str(tmp_path / "private.json")):
        for call in (
            ("read_asset_file", path),
            ("read_json_file", path),
            ("write_json_file", path, 2),
            ("rename_file", path, "x"),
            ("rename_file", "deep/b.json", path),
        ):
            assert ask(*call) == {"code": "outside"}, call
    assert (tmp_path / "private.json").read_text() == "1"
    assert [path.name for path in (plugin.storage / "deep").iterdir()] == ["b.json"]


async def test_http_is_bounded_and_guarded_at_each_redirect(package, web):
    forbidden, over = web({"/": (200, {}, b"1")}), threading.Event()
    allowed = web(
        {
            "/ok": (200, {}, b'{"a": 1}'),
            "/moved": (302, {"location": "/ok"}, b""),
            "/away": (302, {"location": f"http://{forbidden.host}/"}, b""),
            "/round": (302, {"location": "/round"}, b""),
            "/large": (200, {}, b"1" * 5000),
            "/page": (200, {}, b"<html>"),
            "/gone": (404, {}, b""),
            "/slow": lambda: over.wait(60) and (200, {}, b""),
        }
    )
    host = Host(policy=Policy(allowed_hosts=()), allow_hosts=[allowed.host], largest_body=1000)
    async with Worker(package(permissions=ALL), host=host) as worker:

        async def get(path, *options, origin=f"http://{allowed.host}"):
            answer = await worker.call("relay", ["request_json", origin + path, *options])
            return answer.get("code") or answer["value"]

        assert await get("/ok") == await get("/moved") == {"a": 1}
        assert await get("/away") == "host_refused"
        assert await get("/", origin=f"http://{forbidden.host}") == "host_refused"
        assert await get("/ok", origin=f"ftp://{allowed.host}") == "host_refused"
        assert await get("/round") == "http_failed"
        assert await get("/large") == "too_large"
        assert await get("/page") == "not_json"
        assert await get("/gone") == "http_status"
        assert await get("/ok", {"heders": {}}) == "bad_arguments"
        assert await get("/slow", {"timeoutMs": 50}) == "http_timeout"
        over.set()
    assert forbidden.seen == []


@pytest.mark.parametrize("in_process", [False, True])
def test_the_fake_host(package, start_plugin, plugin_host, in_process):
    class Extension:
        @hookimpl
        def plugin_host_methods(self):
            return {"who": HostMethod(lambda caller: caller.plugin, "bot.reply")}

    plugin_host.extensions = [Extension()]
    plugin_host.dictionaries["top"] = [{"label": "A", "value": 1, "children": "top", "more": 2}]
    plugin_host.script("https://shop.example/*", json=2)
    plugin_host.script("https://shop.example/a", status=500, times=1)
    plugin = start_plugin(package(permissions=ALL), in_process=in_process)
    ask = relay(plugin)
    assert (plugin.worker.pid is None) is in_process
    assert ask("who") == {"value": "sample"}
    assert ask("get_dict_by_key", "top") == {"value": [{"label": "A", "value": 1}]}
    assert ask("relation_tree", "top")["value"][0]["children"] == []
    assert ask("request_json", "https://shop.example/a?b=1") == {"code": "http_status"}
    assert ask("request_buffer", "https://shop.example/a") == {"value": b"2"}
    with pytest.raises(PluginHandlerError, match="no script answers"):
        plugin.call("run", "await self.host.request_json('https://other.example/')")
    plugin_host.clock.advance(3600)
    later = "await self.host.sleep(60_000); return self.options.now()"
    assert plugin.call("run", later) == "2030-01-01T01:01:00+00:00"
    assert [(c.handler, c.args) for c in plugin_host.calls("sleep")] == [("sample.run", (60_000,))]
