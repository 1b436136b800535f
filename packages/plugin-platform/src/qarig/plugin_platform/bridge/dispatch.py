"""Answers one installation's host calls, within what its manifest declares."""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qarig.core.errors import suggest
from qarig.core.sanitize import current_sanitizer
from qarig.plugin_platform.bridge.files import Files
from qarig.plugin_platform.bridge.host import Host, HostCall
from qarig.plugin_platform.clock import Clock
from qarig.plugin_platform.hooks import Caller
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.packages.schemas import Schema
from qarig.plugin_platform.sdk import HostError

if TYPE_CHECKING:
    from qarig.plugin_platform.bridge.http import Http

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


def _typed(value: Any, schema: Any) -> Any:
    """A variable is always text, even where the schema asks for a number."""
    kinds = schema.get("type", "string") if isinstance(schema, dict) else "string"
    if isinstance(value, str) and "string" not in kinds:
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


class Bridge:
    def __init__(
        self, descriptor: Descriptor, host: Host, storage: Path, installation_id: str
    ) -> None:
        self.descriptor, self.installation_id = descriptor, installation_id
        self._host, self._storage, self._manifest = host, storage, descriptor.manifest
        self._files = Files(descriptor.root, storage)
        self._added = host.added_methods()
        self._system_time = type(host.clock) is Clock
        self._http: Http | None = None
        self._grants = {
            f"{kind}:{spec.key}": self._manifest.grants(spec)
            for kind in ("operations", "tasks")
            for spec in getattr(self._manifest, kind)
        }

    def time(self) -> float | bool:
        """What a worker's `now()` gives, or `False` if it can read the system's clock itself."""
        return not self._system_time and self._host.clock.now().timestamp()

    def snapshot(self) -> dict[str, Any]:
        """The declared keys that have a value. Raises `ValueError` if they break `configSchema`."""
        values = self.get_config_many(self._manifest.config_keys)
        values = {key: value for key, value in values.items() if value is not None}
        texts = {key: value for key, value in values.items() if isinstance(value, str)}
        current_sanitizer().register_environment(texts)
        if schema := self._manifest.config_schema:
            named = {*self._manifest.config_properties, *schema.get("required", ())}
            if problem := Schema(schema).breach({k: v for k, v in values.items() if k in named}):
                raise ValueError(f"its config breaks configSchema: {problem}")
        return values

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def note_undeclared(self, scope: str, key: str) -> None:
        self._note(scope, "config_snapshot", [key], self._undeclared(key))

    async def answer(
        self, scope: str, request_id: str | None, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        failure = None
        try:
            function = self._permitted(scope, request_id, name)
            try:
                inspect.signature(function).bind(*args, **kwargs)
            except TypeError as error:
                raise HostError(str(error), code="bad_arguments") from None
            if hasattr(self._files, name) and name not in self._added:
                function = partial(asyncio.to_thread, function)
            value = function(*args, **kwargs)
            answer = {"ok": True, "value": await value if inspect.isawaitable(value) else value}
        except Exception as error:
            text = f"{type(error).__name__}: {error}"
            failure = error if isinstance(error, HostError) else HostError(text)
            message = current_sanitizer().gate(f"{name}: {failure}")
            answer = {"ok": False, "message": message, "code": failure.code}
            answer["status"] = failure.status
        self._note(scope, name, [*args, *kwargs.values()], failure)
        return answer

    def _permitted(self, scope: str, request_id: str | None, name: str) -> Callable[..., Any]:
        function: Callable[..., Any]
        if added := self._added.get(name):
            caller = Caller(self.descriptor.key, self.installation_id, request_id, self._storage)
            function, needed = partial(added.function, caller), added.permission
        elif name in NEEDS:
            function, needed = getattr(self._files, name, None) or getattr(self, name), NEEDS[name]
        else:
            hint = suggest(name, [*NEEDS, *self._added])
            raise HostError(f"unknown host method; {hint}", code="unknown_method")
        if needed and needed not in self._grants.get(scope, self._manifest.permissions):
            who = scope.partition(":")[2] if needed in self._manifest.permissions else "the package"
            message = f"denied: needs the permission {needed}, which {who} does not declare"
            raise HostError(message, code="denied")
        return function

    def _note(self, scope: str, name: str, args: list[Any], error: HostError | None) -> None:
        if self._host.on_call:
            code, message = (error.code, str(error)) if error else (None, None)
            handler = scope.rpartition(":")[2]
            try:
                self._host.on_call(
                    HostCall(self.descriptor.key, handler, name, tuple(args), code, message)
                )
            except Exception:
                log.exception("the host's on_call raised")

    def _undeclared(self, key: object) -> HostError:
        message = f"the config key {key!r} is not declared in runtime.configKeys or configSchema"
        return HostError(message, code="undeclared_key")

    def _client(self) -> "Http":
        from qarig.plugin_platform.bridge.http import Http

        self._http = self._http or Http(self._host)
        return self._http

    def get_config(self, key: str) -> Any:
        if key not in self._manifest.config_keys:
            raise self._undeclared(key)
        return _typed(self._host.config.get(key), self._manifest.config_properties.get(key))

    def get_config_many(self, keys: Sequence[str]) -> dict[str, Any]:
        if not isinstance(keys, list | tuple):
            raise HostError("the keys must be a list", code="bad_arguments")
        return {key: self.get_config(key) for key in keys}

    async def request_json(self, url: str, options: Mapping[str, Any] | None = None) -> Any:
        return await self._client().fetch_json(url, options)

    async def request_buffer(self, url: str, options: Mapping[str, Any] | None = None) -> bytes:
        return await self._client().fetch(url, options)

    def get_dict_items_by_key(self, key: str) -> list[dict[str, Any]]:
        return [dict(item) for item in self._host.dictionaries.get(key, ())]

    def get_dict_by_key(self, key: str) -> list[dict[str, Any]]:
        items = self.get_dict_items_by_key(key)
        return [{"label": item.get("label"), "value": item.get("value")} for item in items]

    def relation_tree(self, key: str) -> list[dict[str, Any]]:
        def expand(name: object, above: tuple[str, ...]) -> list[dict[str, Any]]:
            if not isinstance(name, str) or name in above:
                return name if isinstance(name, list) else []
            items = self.get_dict_items_by_key(name)
            return [i | {"children": expand(i.get("children"), (*above, name))} for i in items]

        return expand(key, ())

    async def sleep(self, ms: float) -> None:
        if not isinstance(ms, int | float):
            raise HostError("the time must be a number of milliseconds", code="bad_arguments")
        await self._host.clock.sleep(max(ms, 0) / 1000)

    def warn(self, message: object) -> None:
        log.warning("%s: %r", self.descriptor.key, current_sanitizer().gate(str(message))[:2000])
