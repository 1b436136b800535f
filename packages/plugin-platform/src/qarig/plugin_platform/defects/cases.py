"""The self-test of the suite."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from qarig.core import temp_folder
from qarig.plugin_platform.defects.planted import SamplePlugin, defects
from qarig.plugin_platform.settings import PluginsSettings

_GENERIC = '''"""Runs specimen-one, and any other."""\ndef run(plugins, key): return plugins[key]'''
_NEIGHBOUR = SamplePlugin(manifest={"key": "specimen-two", "operations": []})


@asynccontextmanager
async def _planted(
    plugin: SamplePlugin, platform: str = _GENERIC
) -> AsyncIterator[PluginsSettings]:
    with temp_folder("specimen") as folder:
        plugin.write(folder / "plugins" / "specimen_one")
        _NEIGHBOUR.write(folder / "plugins" / "specimen_two")
        (folder / "bot").mkdir()
        (folder / "bot" / "core.py").write_text(platform, "utf-8")
        yield PluginsSettings(
            dir=folder / "plugins", platform=(folder / "bot",), forbid=("Legacy*",)
        )


CASES = defects.cases(lambda defect: partial(_planted, defect.target, **defect.options))
