"""Dependencies, and upgrades that are whole or not at all."""

import asyncio
import signal
import subprocess
import sys
import zipfile

import pytest

from qarig.plugin_platform import Host, Platform, PluginStartError
from qarig.plugin_platform.defects.planted import SamplePlugin

OLD = SamplePlugin(
    run="""
    stored = await self.host.read_json_file("n") if input.get("count") != 0 else 0
    await self.host.write_json_file("n", stored + 1)
    return dict(ok=[1, stored + 1, await self.host.get_config("WORD")])"""
)
MIGRATION = """
def migrate(m):
    (m.storage / "m").write_text('{"n": %s}' % (m.storage / "n").read_text())
    (m.storage / "n").unlink()
    m.config["PHRASE"] = m.config.pop("WORD").upper()
"""
UPGRADE = """
import asyncio, os, sys
from qarig.plugin_platform import Host, Platform

def kill_at(event, arguments, left=[int(sys.argv[3])]):
    changes = event in ("os.rename", "os.remove", "os.rmdir", "shutil.copyfile", "subprocess.Popen")
    if armed and changes:
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), 9)

async def main():
    global armed
    host = Host(config={"WORD": "hi"})
    async with Platform(sys.argv[1], state=sys.argv[2], host=host, auto_install=False) as platform:
        armed = True
        await platform.upgrade(sys.argv[1] + "/new")
        armed = False

armed = False
sys.addaudithook(kill_at)
asyncio.run(main())
"""


def new(methods="pass", migration=MIGRATION):
    schema = {"properties": {"PHRASE": {"type": "string"}, "SIZE": {"default": 3}}}
    steps = [{"version": v, "path": f"{v[0]}.py"} for v in ("3.0.0", "2.0.0", "1.0.0")]
    return SamplePlugin(
        run="""
        config = await self.host.get_config_many(["PHRASE", "SIZE"])
        return dict(ok=[2, (await self.host.read_json_file("m"))["n"], *config.values()])""",
        methods=methods,
        manifest={"version": "2.0.0", "configSchema": schema, "migrations": steps},
        files={"2.py": migration, "1.py": "1 / 0", "3.py": "1 / 0"},
    )


def platform_in(folder, **config):
    host = Host(config={"WORD": "hi", **config})
    return Platform(folder, state=folder / "state", host=host, auto_install=False)


async def answer(platform, **input):
    return (await platform.call("specimen.run", input))["ok"]


async def test_a_failed_upgrade_keeps_the_old_data_and_a_good_one_migrates(tmp_path):
    async with platform_in(tmp_path) as platform:
        await platform.install(OLD.write(tmp_path / "old"))
        assert await answer(platform, count=0) == [1, 1, "hi"]
        with pytest.raises(PluginStartError, match="health"):
            await platform.upgrade(new("def health(self): return False").write(tmp_path / "new"))
        assert await answer(platform) == [1, 2, "hi"]
        upgrade = asyncio.create_task(platform.upgrade(new().write(tmp_path / "new")))
        count = 2
        while (found := await answer(platform))[0] == 1:
            count += 1
        await upgrade
        assert found == [2, count, "HI", 3]
        with pytest.raises(Exception, match="cannot go back"):
            await platform.upgrade(tmp_path / "old")
    async with platform_in(tmp_path, PHRASE="mine") as platform:
        assert await answer(platform) == [2, count, "mine", 3]
    assert len(list((tmp_path / "state/storage").iterdir())) == 1


def test_the_kit_upgrades_and_rolls_back(start_plugin, plugin_host, tmp_path):
    plugin_host.config["WORD"] = "hi"
    plugin = start_plugin(OLD.write(tmp_path / "old"))
    plugin.call("specimen.run", {"count": 0})
    with pytest.raises(PluginStartError, match=r"2\.py.*ZeroDivisionError"):
        plugin.upgrade(new(migration=MIGRATION + "    1 / 0").write(tmp_path / "new"))
    assert plugin.call("specimen.run")["ok"] == [1, 2, "hi"]
    plugin.upgrade(new().write(tmp_path / "new"))
    assert plugin.call("specimen.run")["ok"] == [2, 2, "HI", 3]


@pytest.mark.long
async def test_a_kill_before_any_change_of_a_file_leaves_one_version_whole(tmp_path):
    seen = set()
    for point in range(200):
        async with platform_in(folder := tmp_path / str(point)) as platform:
            await platform.install(OLD.write(folder / "old"))
            await answer(platform, count=0)
        new().write(folder / "new")
        command = [sys.executable, "-c", UPGRADE, folder, folder / "state", str(point)]
        status = (await asyncio.to_thread(subprocess.run, command, timeout=120)).returncode
        async with platform_in(folder) as platform:
            found = await answer(platform)
        assert found in ([1, 2, "hi"], [2, 1, "HI", 3]), point
        if status != -signal.SIGKILL:
            break
        seen.add(found[0])
    print(f"killed at {point} points")
    assert (status, seen) == (0, {1, 2})


def wheel(folder, version):
    info = f"qarig_specimen-{version}.dist-info"
    with zipfile.ZipFile(folder / f"qarig_specimen-{version}-py3-none-any.whl", "w") as file:
        file.writestr("qarig_specimen.py", f"VERSION = {version}")
        metadata = f"Metadata-Version: 2.1\nName: qarig-specimen\nVersion: {version}\n"
        file.writestr(f"{info}/METADATA", metadata)
        file.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        file.writestr(f"{info}/RECORD", "")


async def test_two_versions_of_one_library_run_side_by_side(tmp_path, monkeypatch):
    (settings := tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{tmp_path}']")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run = """
        import importlib.util, qarig_specimen
        return dict(ok=[qarig_specimen.VERSION, bool(importlib.util.find_spec("pytest"))])"""
    for n in (1, 2):
        wheel(tmp_path, n)
        manifest = {"key": f"needs-{n}", "dependencies": [f"qarig-specimen=={n}"]}
        plugin = SamplePlugin(run=run, manifest=manifest, operation={"key": f"v{n}"})
        plugin.write(tmp_path / "plugins" / str(n))
    async with Platform(tmp_path / "plugins") as platform:
        assert ["allows no installs" in str(problem) for problem in platform.problems] == [True] * 2
    for _ in ("built", "cached"):
        async with Platform(tmp_path / "plugins", host=Host(allow_installs=True)) as platform:
            assert platform.problems == []
            assert [(await platform.call(f"v{n}"))["ok"] for n in (1, 2)] == [
                [1, False],
                [2, False],
            ]
        for file in tmp_path.glob("*.whl"):
            file.unlink()
