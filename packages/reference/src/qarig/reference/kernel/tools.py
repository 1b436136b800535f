"""The default tool runner: an agent's tool is a URL that takes the arguments as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from qarig.core import check_app_url
from qarig.kernel_testing.kit.client import exchange
from qarig.reference.kernel.contracts import Run, ToolCall, ToolSpec


def _webhooks(run: Run) -> dict[str, Mapping[str, Any]]:
    return {tool["name"]: tool for tool in run.agent["tools"] if isinstance(tool, dict)}


class WebhookTools:
    """Runs the entries of an agent's `tools` that are `{name, url, description?, approval?}`."""

    async def tools(self, run: Run) -> Sequence[ToolSpec]:
        return [
            ToolSpec(name, tool["description"], needs_approval=tool["approval"])
            for name, tool in _webhooks(run).items()
        ]

    async def call(self, run: Run, call: ToolCall) -> str:
        url = check_app_url(_webhooks(run)[call.name]["url"])
        async with exchange("POST", url, json=call.arguments, timeout=120) as response:
            await response.raise_for_status().aread()
        return response.text
