"""The host methods that every host has."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qarig.core.sanitize import current_sanitizer, excerpt
from qarig.plugin_platform.host_api.config import PluginConfig
from qarig.plugin_platform.host_api.files import Files
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.sdk import HostError

if TYPE_CHECKING:
    from qarig.plugin_platform.host_api.http import Http

log = logging.getLogger("qarig.plugin_platform")

NEEDS: dict[str, str | None] = {
    "get_config": "plugin.config.read",
    "get_config_many": "plugin.config.read",
    "request_json": "runtime.http",
    "request_buffer": "runtime.http",
    "read_asset_file": "asset.read",
    "read_json_file": "plugin.storage.read",
    "write_json_file": "plugin.storage.write",
    "rename_file": "plugin.storage.write",
    "get_dict_by_key": None,
    "get_dict_items_by_key": None,
    "relation_tree": None,
    "sleep": None,
    "warn": None,
}
"""The built-in methods, and the permission that each needs."""


def undeclared_key(key: object) -> HostError:
    message = f"the config key {key!r} is not declared in runtime.configKeys or configSchema"
    return HostError(message, code="undeclared_key")


class BuiltInMethods:
    """A plugin reaches those in `NEEDS` alone, and only after the bridge has permitted it."""

    def __init__(self, descriptor: Descriptor, host: Host, storage: Path) -> None:
        self._host, self._manifest = host, descriptor.manifest
        self.config = PluginConfig(host.config, storage)
        self._files = Files(descriptor.root, storage)
        self._http: Http | None = None

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def _client(self) -> "Http":
        """Made at the first request: httpx and its certificates are slow to load."""
        from qarig.plugin_platform.host_api.http import Http

        self._http = self._http or Http(self._host)
        return self._http

    def get_config(self, key: str) -> Any:
        if key not in self._manifest.config_keys:
            raise undeclared_key(key)
        return self.config.value(key, self._manifest)

    def get_config_many(self, keys: Sequence[str]) -> dict[str, Any]:
        if not isinstance(keys, list | tuple):
            raise HostError("the keys must be a list", code="bad_arguments")
        return {key: self.get_config(key) for key in keys}

    async def request_json(self, url: str, options: Mapping[str, Any] | None = None) -> Any:
        return await self._client().fetch_json(url, options)

    async def request_buffer(self, url: str, options: Mapping[str, Any] | None = None) -> bytes:
        return await self._client().fetch(url, options)

    async def read_asset_file(self, path: str) -> bytes:
        return await asyncio.to_thread(self._files.read_asset_file, path)

    async def read_json_file(self, path: str) -> Any:
        return await asyncio.to_thread(self._files.read_json_file, path)

    async def write_json_file(self, path: str, value: object) -> None:
        await asyncio.to_thread(self._files.write_json_file, path, value)

    async def rename_file(self, old: str, new: str) -> None:
        await asyncio.to_thread(self._files.rename_file, old, new)

    def get_dict_items_by_key(self, key: str) -> list[dict[str, Any]]:
        return [dict(item) for item in self._host.dictionaries.get(key, ())]

    def get_dict_by_key(self, key: str) -> list[dict[str, Any]]:
        items = self.get_dict_items_by_key(key)
        return [{"label": item.get("label"), "value": item.get("value")} for item in items]

    def relation_tree(self, key: str) -> list[dict[str, Any]]:
        """`children` is a list of items, or a dictionary's name. A cycle ends in no children."""

        def expand(name: object, above: tuple[str, ...]) -> list[dict[str, Any]]:
            if isinstance(name, list):
                return name
            if not isinstance(name, str) or name in above:
                return []
            items = self.get_dict_items_by_key(name)
            return [i | {"children": expand(i.get("children"), (*above, name))} for i in items]

        return expand(key, ())

    async def sleep(self, ms: float) -> None:
        if not isinstance(ms, int | float):
            raise HostError("the time must be a number of milliseconds", code="bad_arguments")
        await self._host.clock.sleep(max(ms, 0) / 1000)

    def warn(self, message: object) -> None:
        log.warning(
            "%s: %r",
            self._manifest.key,
            excerpt(current_sanitizer().redact_message(str(message)), 2000),
        )
