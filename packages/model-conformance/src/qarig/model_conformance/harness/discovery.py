"""Finds an endpoint's model and its dialects, and says what the run may spend."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from qarig.core import Blocked, CannotRunError, Run, Skip
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.findings import with_refusal
from qarig.model_conformance.harness.recorded import RecordedResponse
from qarig.model_conformance.harness.transport import Transport
from qarig.model_conformance.harness.trials import LONGEST_REPLY
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.settings import ConformanceSettings

_MOST_REQUESTS = 320
"""For one dialect, with those that confirm and shrink a finding. A clean run needs about 200."""
_PROMPT_TOKENS = 200
_LARGE_REQUESTS, _LARGE_PROMPT_TOKENS = 20, 3000
"""The clients' conversations, and the requests that shrink them."""
_LIST_TIMEOUT = 10.0


@dataclass
class Endpoint:
    """The target of the endpoint and gateway checks."""

    harnesses: dict[str, EndpointHarness]
    absent: dict[str, str] = field(default_factory=dict)

    def harness(self, dialect: str | None) -> EndpointHarness:
        """A check that names no dialect gets the first that is served."""
        dialect = dialect or next(name for name in self.harnesses if name not in self.absent)
        if dialect in self.absent:
            raise Skip(f"{dialect} is not served ({self.absent[dialect]})")
        return self.harnesses[dialect]


def _token_ceiling(settings: ConformanceSettings, *, local: bool) -> int:
    ordinary = _MOST_REQUESTS * (_PROMPT_TOKENS + 2 * settings.max_tokens)
    thinking = 8 * (max(prompts.THINKING_TOKENS, settings.max_tokens) + _PROMPT_TOKENS)
    overflow = settings.context_window or (10 * prompts.LOCAL_OVERFLOW if local else 0)
    large = _LARGE_REQUESTS * (_LARGE_PROMPT_TOKENS + LONGEST_REPLY)
    return ordinary + large + thinking + 5 * settings.cache_prefix_tokens + 2 * overflow


def _announce(transport: Transport, settings: ConformanceSettings, dialects: int, run: Run) -> None:
    tokens = dialects * _token_ceiling(settings, local=transport.local)
    if settings.start and not settings.budget:
        return
    transport.requests_left = dialects * _MOST_REQUESTS
    transport.tokens_left = min(tokens, settings.budget or tokens)
    if not transport.local or settings.budget:
        run.notice(
            f"this run sends at most {transport.requests_left} requests and spends at most "
            f"{transport.tokens_left:,} tokens; --api and --budget lower that"
        )


async def _choose_model(harnesses: list[EndpointHarness], run: Run) -> None:
    async def listed(harness: EndpointHarness) -> dict[str, int | None]:
        url, timeout = f"{harness.base}/models", settings.timeout or _LIST_TIMEOUT
        _, body = await harness.transport.get_json(url, harness.headers, timeout)
        return harness.dialect.listed_models(body)

    settings = harnesses[0].settings
    lists = await asyncio.gather(*map(listed, harnesses))
    anywhere = next(filter(None, lists), {})
    if not anywhere and not settings.model:
        run.notice("no model is listed, so the name 'default' is sent; set --model")
    for harness, own in zip(harnesses, lists, strict=True):
        harness.model = settings.model or next(iter(own or anywhere), harness.model)
        harness.context_window = settings.context_window or (anywhere | own).get(harness.model)


def _why_absent(response: RecordedResponse) -> str | None:
    """Why this first answer shows that the dialect is not there to be checked."""
    body = "".join(response.parsed.events[-1:]).lstrip()
    if response.status != 408 and (response.status or 500) in (*range(300, 429), 501):
        return with_refusal(response.error_text, response.refusal)
    if body.startswith("<"):
        return "it answers with HTML"
    as_chat = response.parsed.dialect != "chat" and '"choices"' in body
    return "it answers as chat" if as_chat else None


async def _first_responses(harnesses: list[EndpointHarness]) -> list[RecordedResponse]:
    """Without those that could not be sent: their checks will say why."""
    turn = asyncio.Semaphore(len(harnesses) if harnesses[0].transport.side_by_side else 1)

    async def first(harness: EndpointHarness) -> RecordedResponse | None:
        async with turn:
            with suppress(Blocked):
                return await harness.fetch("text", prompts.PLAIN, stream=False)
        return None

    return list(filter(None, await asyncio.gather(*map(first, harnesses))))


def _nothing_served(transport: Transport, responses: list[RecordedResponse]) -> CannotRunError:
    url, key = transport.url, transport.key
    response = next((p for p in responses if p.status not in (404, 405)), responses[0])
    if response.unreachable:
        return CannotRunError(
            f"{url}: {response.error_text}. Is the server running at that address?"
        )
    if transport.settings.start:
        hint = "see its log in the run's folder, and check --model, --header and --prefix"
        if response.status in (401, 403):
            hint = "it must accept the key in GATEWAY_KEY, or give its own in QA_API_KEY"
    elif response.status in (401, 403):
        hint = "check the key" if key else "put the key in QA_API_KEY, or use --key-env"
    else:
        hint = "check the URL, --model and --prefix"
    return CannotRunError(f"no model API answers at {url} ({_why_absent(response)}); {hint}")


@asynccontextmanager
async def connect(
    transport: Transport, make: Callable[..., EndpointHarness] = EndpointHarness
) -> AsyncIterator[Endpoint]:
    settings, run = transport.settings, transport.run
    wanted = settings.api or tuple(DIALECTS)
    # With `--only`, a dialect that no selected check is about gets no request.
    named = [name for name in wanted if any(c.startswith(f"{name}.") for c in run.selected)]
    harnesses = [make(DIALECTS[name], transport) for name in named or wanted]
    endpoint = Endpoint({harness.dialect.name: harness for harness in harnesses})
    async with transport.client:
        try:
            _announce(transport, settings, len(harnesses), run)
            await _choose_model(harnesses, run)
            responses = await _first_responses(harnesses)
            if responses and all(response.unreachable for response in responses):
                raise _nothing_served(transport, responses)
            for response in responses:
                # Asked for by name, a dialect that answers with the wrong thing is a finding.
                if (why := _why_absent(response)) and not (settings.api and response.status == 200):
                    endpoint.absent[response.parsed.dialect] = why
            if len(endpoint.absent) == len(harnesses) or (settings.api and endpoint.absent):
                raise _nothing_served(transport, list(filter(_why_absent, responses)))
            for check in run.selected if settings.client else ():
                if (name := check.partition(".")[0]) in endpoint.absent:
                    run.notice(f"{name} is not served, so {settings.client} cannot use that API")
            served = [s for s in harnesses if s.dialect.name not in endpoint.absent]
            run.target += f", model {served[0].model}"
            yield endpoint
        finally:
            await asyncio.gather(*(harness.close() for harness in harnesses))
