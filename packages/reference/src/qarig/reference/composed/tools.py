"""Plugins' operations as an agent's tools. A slow one goes on in the background."""

import contextlib
import functools
import json
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any

from qarig.core import QarigError, current_sanitizer
from qarig.plugin_platform import Host, Operation, Platform
from qarig.reference.composed.late_results import deliver
from qarig.reference.composed.settings import ComposedSettings
from qarig.reference.kernel import Kernel, Run, ToolCall, ToolSpec, WebhookTools
from qarig.tool_offload import Conversation, Offloader, PostgresBus, Tool, WakeupDispatcher

_NOT_IN_A_TOOL_NAME = re.compile(r"[^A-Za-z0-9_-]")
_BACKGROUND_TOOLS = {
    "ToolStop": {
        "type": "object",
        "properties": {"task_id": {"type": "string"}},
        "required": ["task_id"],
    },
    "ToolList": {"type": "object", "properties": {}},
}


def _conversation(run: Run) -> Conversation:
    return Conversation(run.org_id, run.conversation_id, run.agent["name"])


class PluginTools:
    """Runs the entries of an agent's `tools` that are keys of operations, and its webhooks.

    `running` must be among the kernel's services.
    """

    _offloader: Offloader

    def __init__(self, settings: ComposedSettings, *, plugin_config: Mapping[str, str]) -> None:
        self._settings, self._webhooks = settings, WebhookTools()
        # Every replica has its own workers, and would run each scheduled task once more.
        host = Host(config=plugin_config)
        self._platform = Platform(settings.plugins, host=host, run_tasks=False)

    @contextlib.asynccontextmanager
    async def running(self, kernel: Kernel) -> AsyncIterator[None]:
        bus = PostgresBus(kernel.config.db.url)
        self._offloader = Offloader(bus, deadline=self._settings.offload_after, lease=kernel.lease)
        wake = functools.partial(deliver, kernel, bus)
        dispatcher = WakeupDispatcher(bus, wake, interval=kernel.interval)
        async with self._platform, bus, self._offloader, dispatcher:
            yield

    async def tools(self, run: Run) -> Sequence[ToolSpec]:
        specs = [
            ToolSpec(name, operation.description or "", operation.input_schema)
            for name, operation in self._operations(run).items()
        ]
        specs += [
            ToolSpec(name, tool.function.__doc__ or "", _BACKGROUND_TOOLS[name])
            for name, tool in self._controls(run).items()
        ]
        return [*specs, *await self._webhooks.tools(run)]

    async def call(self, run: Run, call: ToolCall) -> str:
        if operation := self._operations(run).get(call.name):
            tool = Tool(call.name, functools.partial(self._invoke, operation, call))
            return str(await self._offloader.call(_conversation(run), tool, call_id=call.id))
        if control := self._controls(run).get(call.name):
            return str(await control.function(**call.arguments))
        return await self._webhooks.call(run, call)

    def _operations(self, run: Run) -> dict[str, Operation]:
        """By the name that the model sees: vendors refuse a dot in it."""
        return {
            _NOT_IN_A_TOOL_NAME.sub("_", operation.key): operation
            for operation in self._platform.operations()
            if operation.key in run.agent["tools"]
        }

    def _controls(self, run: Run) -> dict[str, Tool]:
        tools = self._offloader.tools(_conversation(run)) if self._operations(run) else []
        return {tool.name: tool for tool in tools}

    async def _invoke(self, operation: Operation, call: ToolCall) -> str:
        """A plugin may quote its credentials. They go before the bus or the log can store them."""
        redact = current_sanitizer().redact
        try:
            result: Any = await self._platform.call(
                operation.key, dict(call.arguments), correlation_id=call.id
            )
        except QarigError as error:
            raise RuntimeError(redact(str(error))) from None
        return redact(result if isinstance(result, str) else json.dumps(result, ensure_ascii=False))
