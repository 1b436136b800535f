"""A host for tests: scripted HTTP, a clock that stands still, and a journal."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import httpx

from qarig.plugin_platform.clock import ManualClock
from qarig.plugin_platform.host_api.host import Host, HostCall


@dataclass
class _Script:
    method: str
    pattern: str
    respond: Callable[[httpx.Request], Any]
    left: int | None

    def covers(self, request: httpx.Request) -> bool:
        url = str(request.url) if "?" in self.pattern else str(request.url.copy_with(query=None))
        pattern = self.pattern.replace("[", "[[]").replace("?", "[?]")
        return self.left != 0 and self.method in ("*", request.method) and fnmatchcase(url, pattern)


class FakeHost(Host):
    """No request leaves the process: one that no script covers fails."""

    clock: ManualClock
    config: dict[str, Any]
    dictionaries: dict[str, Sequence[Mapping[str, Any]]]

    def __init__(
        self,
        *,
        config: Mapping[str, Any] | None = None,
        dictionaries: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
        extensions: Sequence[object] = (),
        allow_installs: bool = False,
    ) -> None:
        self.journal: list[HostCall] = []
        self.requests: list[httpx.Request] = []
        self._scripts: list[_Script] = []
        super().__init__(
            config=dict(config or {}),
            dictionaries=dict(dictionaries or {}),
            allow_hosts=["*"],
            transport=httpx.MockTransport(self._respond),
            clock=ManualClock(),
            extensions=extensions,
            allow_installs=allow_installs,
            on_call=self.journal.append,
        )

    def script(
        self,
        url: str,
        *,
        method: str = "*",
        status: int = 200,
        json: object = None,
        body: bytes | str | None = None,
        headers: Mapping[str, str] | None = None,
        respond: Callable[[httpx.Request], Any] | None = None,
        times: int | None = None,
    ) -> None:
        """Answer requests for `url`, in which `*` is any text. The latest script that fits wins.

        The query counts only if `url` has one. `respond` makes an `httpx.Response`, or raises.
        """

        def fixed(_: httpx.Request) -> httpx.Response:
            return httpx.Response(status, headers=headers, content=body, json=json)

        self._scripts.insert(0, _Script(method.upper(), url, respond or fixed, times))

    def calls(self, method: str) -> list[HostCall]:
        """The journal's entries for one host method."""
        return [call for call in self.journal if call.method == method]

    async def _respond(self, request: httpx.Request) -> httpx.Response:
        self.requests.append(request)
        for script in self._scripts:
            if script.covers(request):
                if script.left is not None:
                    script.left -= 1
                made = script.respond(request)
                response: httpx.Response = await made if inspect.isawaitable(made) else made
                return response
        raise httpx.ConnectError(f"no script answers this {request.method}")
