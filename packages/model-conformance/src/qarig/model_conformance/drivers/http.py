"""An adapter for each dialect that passes the suite, in both versions of the contract."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from functools import partial

import httpx

from qarig.core.sanitize import excerpt
from qarig.model_conformance.contract import (
    Capabilities,
    ErrorKind,
    Event,
    MessageComplete,
    ModelInfo,
    ModelRequest,
    Parameter,
    ProviderError,
    Usage,
)
from qarig.model_conformance.drivers.abort import until_aborted
from qarig.model_conformance.drivers.base import Expect, ProviderTarget, Upstream
from qarig.model_conformance.protocol.dialects import DIALECTS, Api
from qarig.model_conformance.protocol.encodings import UnreadableError, read_model_list
from qarig.model_conformance.protocol.parser import parse_json
from qarig.model_conformance.protocol.request import EndpointRequest
from qarig.model_conformance.protocol.response import (
    ResponseReader,
    names_overflow,
    retry_after,
)

_KINDS: dict[int, ErrorKind] = {
    401: "auth",
    403: "auth",
    408: "timeout",
    429: "rate_limited",
    503: "overloaded",
    529: "overloaded",
}
_PARAMETERS = (
    Parameter("effort", {"type": "string", "enum": ["low", "medium", "high"]}),
    Parameter("thinking", {"type": "string", "enum": ["off", "on"]}),
    Parameter("temperature", {"type": "number", "minimum": 0, "maximum": 1}),
)
_EVERYTHING = Capabilities(tools=True, vision=True, reasoning=True, caching=True, documents=True)
_USUAL_WINDOW, _USUAL_OUTPUT = 128_000, 16_000


def error_kind(status: int, details: object) -> ErrorKind:
    """The contract's class for an HTTP error. A 200 is an error inside the stream."""
    if status == 200:
        return "overloaded" if "overload" in str(details).lower() else "server"
    if status in (400, 413) and names_overflow(details):
        return "context_overflow"
    return _KINDS.get(status, "server" if status >= 500 else "invalid_request")


class HttpProvider:
    """A provider for one dialect, on httpx. `timeout` is the longest silence, in seconds."""

    def __init__(self, api: Api, url: str, key: str, *, timeout: float = 120.0) -> None:
        self._dialect = DIALECTS[api]
        self._base = self._dialect.base(url)
        headers = self._dialect.headers(key) | {"accept-encoding": "gzip"}
        self._client = httpx.AsyncClient(headers=headers, timeout=timeout)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def list_models(self) -> Sequence[ModelInfo]:
        try:
            async with self._client.stream("GET", f"{self._base}/models") as raw:
                body = await read_model_list(raw.headers, raw.aiter_raw())
            if raw.is_error:
                raise ProviderError(
                    error_kind(raw.status_code, ""), excerpt(body.decode(errors="replace"))
                )
            listed = self._dialect.listed_models(parse_json(body))
        except (httpx.HTTPError, UnreadableError, ValueError) as error:
            raise ProviderError("network", f"the model list did not arrive: {error}") from error
        return [
            ModelInfo(
                id=name,
                name=name,
                context_window=window or _USUAL_WINDOW,
                max_output_tokens=min(window or _USUAL_OUTPUT, _USUAL_OUTPUT),
                parameters=_PARAMETERS,
                capabilities=_EVERYTHING,
            )
            for name, window in listed.items()
        ]

    def stream(self, request: ModelRequest) -> AsyncIterator[Event]:
        return until_aborted(self._events(request), request.abort)

    async def _events(self, given: ModelRequest) -> AsyncGenerator[Event, None]:
        at_openai = self._base.startswith("https://api.openai.com/")
        request = EndpointRequest.of(
            given, limit_field="max_completion_tokens" if at_openai else "max_tokens"
        )
        url, parser = self._base + self._dialect.path(request), self._dialect.parser(request)
        try:
            async with self._client.stream("POST", url, json=self._dialect.encode(request)) as raw:
                reader = ResponseReader(parser, raw.status_code, raw.headers)
                async for chunk in raw.aiter_raw():
                    reader.feed(chunk)
                    deltas, parser.deltas = parser.deltas, []
                    for delta in deltas:
                        yield delta
                reader.finish()
        except httpx.TimeoutException as error:
            raise ProviderError("timeout", "the upstream stayed silent for too long") from error
        except (httpx.HTTPError, UnreadableError) as error:
            raise ProviderError("network", f"{type(error).__name__}: {error}") from error
        if parser.error:
            kind, wait = error_kind(raw.status_code, parser.error), retry_after(raw.headers)
            raise ProviderError(kind, str(parser.error.get("message")), retry_after=wait)
        if parser.stop is None or parser.invalidated("status"):
            raise ProviderError("network", "the stream was cut or damaged")
        yield MessageComplete(parser.content, parser.stop, parser.usage or Usage())


def http_target(api: Api, upstream: Upstream, *, timeout: float = 3.0) -> ProviderTarget:
    """One of these adapters, set up for the fake model."""
    provider = HttpProvider(api, upstream.url, upstream.key, timeout=timeout)
    return ProviderTarget(
        provider,
        "fake-1",
        contract=2,
        plugin="qarig",
        expect=Expect(thinking=api != "chat", caching=True),
        timeout=timeout,
        teardown=provider.aclose,
    )


chat_target = partial(http_target, "chat")
responses_target = partial(http_target, "responses")
messages_target = partial(http_target, "messages")
gemini_target = partial(http_target, "gemini")
