"""Answers one installation's host calls, within what its manifest declares."""

import inspect
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qarig.core.errors import suggest
from qarig.core.sanitize import current_sanitizer
from qarig.plugin_platform.clock import Clock
from qarig.plugin_platform.hooks import Caller
from qarig.plugin_platform.host_api.host import Host, HostCall
from qarig.plugin_platform.host_api.methods import NEEDS, BuiltInMethods, undeclared_key
from qarig.plugin_platform.packages.discovery import Descriptor
from qarig.plugin_platform.packages.schemas import Schema
from qarig.plugin_platform.sdk import HostError

log = logging.getLogger("qarig.plugin_platform")


class Bridge:
    def __init__(
        self, descriptor: Descriptor, host: Host, storage: Path, installation_id: str
    ) -> None:
        self.descriptor, self.installation_id = descriptor, installation_id
        self._host, self._storage, self._manifest = host, storage, descriptor.manifest
        self._built_in = BuiltInMethods(descriptor, host, storage)
        self.config = self._built_in.config
        self._added = host.added_methods()
        self._system_time = type(host.clock) is Clock
        self._grants = {
            f"{kind}:{spec.key}": self._manifest.grants(spec)
            for kind in ("operations", "tasks")
            for spec in getattr(self._manifest, kind)
        }

    def time(self) -> float | None:
        """What a worker's `now()` gives, or `None` if it can read the system's clock itself."""
        return None if self._system_time else self._host.clock.now().timestamp()

    def snapshot(self) -> dict[str, Any]:
        """The declared keys that have a value. Raises `ValueError` if they break `configSchema`."""
        values = self._built_in.get_config_many(self._manifest.config_keys)
        values = {key: value for key, value in values.items() if value is not None}
        texts = {key: value for key, value in values.items() if isinstance(value, str)}
        current_sanitizer().register_environment(texts)
        if schema := self._manifest.config_schema:
            named = {*self._manifest.config_properties, *schema.get("required", ())}
            if problem := Schema(schema).breach({k: v for k, v in values.items() if k in named}):
                raise ValueError(f"its config breaks configSchema: {problem}")
        return values

    async def close(self) -> None:
        await self._built_in.close()

    def note_undeclared(self, scope: str, key: str) -> None:
        self._note(scope, "config_snapshot", [key], undeclared_key(key))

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
            value = function(*args, **kwargs)
            answer = {"ok": True, "value": await value if inspect.isawaitable(value) else value}
        except Exception as error:
            text = f"{type(error).__name__}: {error}"
            failure = error if isinstance(error, HostError) else HostError(text)
            message = current_sanitizer().redact_message(f"{name}: {failure}")
            answer = {
                "ok": False,
                "message": message,
                "code": failure.code,
                "status": failure.status,
            }
        self._note(scope, name, [*args, *kwargs.values()], failure)
        return answer

    def _permitted(self, scope: str, request_id: str | None, name: str) -> Callable[..., Any]:
        function: Callable[..., Any]
        if added := self._added.get(name):
            caller = Caller(self.descriptor.key, self.installation_id, request_id, self._storage)
            function, needed = partial(added.function, caller), added.permission
        elif name in NEEDS:
            function, needed = getattr(self._built_in, name), NEEDS[name]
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
