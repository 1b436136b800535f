"""The suite `conformance`, for an endpoint, a gateway or an adapter."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from qarig.core import (
    Blocked,
    Check,
    Clue,
    Example,
    Observed,
    Run,
    Suite,
    UsageError,
    check_model_url,
)
from qarig.core.suites.example import UVICORN
from qarig.model_conformance.checks import clients
from qarig.model_conformance.checks.endpoint import SCENARIOS, SENDERS, rules
from qarig.model_conformance.harness.credentials import find_key
from qarig.model_conformance.harness.discovery import Endpoint, connect
from qarig.model_conformance.harness.transport import Transport
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.settings import ConformanceSettings

_LITELLM = "litellm --config {path} --host 127.0.0.1 --port {{port}}"
_FACTORY = r"def (?P<name>\w+)\([^)]*\)[^:]*:(?:(?!\ndef )[\s\S]){0,2000}?ProviderTarget\("
_PROXY = r"(?s)^(?=.*chat/completions).*?(?P<name>\w+) = FastAPI\("


# The gateway and adapter checks are imported when needed: an endpoint run starts sooner so.
def _gateway_checks() -> list[Check[Any]]:
    from qarig.model_conformance.checks.gateway import bodies, faults, load, replies, requests

    return [*requests.checks, *replies.checks, *bodies.checks, *faults.checks, *load.checks]


def _provider_checks() -> list[Check[Any]]:
    from qarig.model_conformance.checks.provider import content, faults

    return [*content.checks, *faults.checks]


def _start_scenarios(endpoint: Endpoint, selected: Sequence[str]) -> None:
    """Checks run one by one, but the dialects' requests can already go out side by side."""
    needs_all = {check.variant for check in rules.checks if check.id in selected}
    needed = {check.id for check in SCENARIOS if check.variant in needs_all}.union(selected)
    for check in SENDERS:
        if check.variant not in endpoint.absent and check.id in needed:
            endpoint.harness(check.variant).start(check)


class ConformanceSuite(Suite[ConformanceSettings, Any]):
    """Check a model endpoint, a gateway or a provider adapter."""

    name = "conformance"
    settings = ConformanceSettings
    variables = ("QA_API_KEY",)
    exclusive_keys = (("start", ("url", "provider")),)
    main_job = "give a reply"
    open_timeout = None
    modes = ("endpoint", "gateway", "provider")
    example = Example(
        "A model endpoint (url), a gateway (start) or an adapter (provider).",
        {"url": "http://127.0.0.1:8000/v1"},
        [
            Clue("*.y*ml", r"(?s)model_list:.*litellm_params", {"start": _LITELLM}, sure=False),
            Clue("*.py", _FACTORY, {"provider": "{module}:{name}"}),
            Clue("*.py", _PROXY, {"start": UVICORN}, sure=False),
        ],
    )

    def mode(self, settings: ConformanceSettings) -> str:
        return "provider" if settings.provider else "gateway" if settings.start else "endpoint"

    def variants(self, settings: ConformanceSettings) -> Sequence[str]:
        return list(dict.fromkeys(settings.api or DIALECTS))

    def checks(self, settings: ConformanceSettings) -> Sequence[Check[Any]]:
        if settings.provider:
            return _provider_checks()
        groups = [[*SENDERS, *rules.checks], _gateway_checks() if settings.start else []]
        groups = [*([] if settings.client else groups), clients.checks(settings.client)]
        dialects = self.variants(settings)
        if settings.client and not any(check.variant in dialects for check in groups[0]):
            own = " or ".join(str(check.variant) for check in groups[0])
            raise UsageError(f"{settings.client} speaks {own}, which `api` leaves out")
        return [c for group in groups for name in dialects for c in group if c.variant == name]

    def catalog(self) -> Sequence[Check[Any]]:
        return [*self.checks(ConformanceSettings(start="gateway")), *_provider_checks()]

    def describe(self, settings: ConformanceSettings) -> str:
        url = settings.url and check_model_url(settings.url)
        if settings.provider:
            name = getattr(settings.provider, "__qualname__", settings.provider)
            own = "its own endpoint" if settings.live else "the fake model"
            return f"the provider {name}, on {url or own}"
        if settings.start:
            return f"the gateway `{settings.start}`"
        return url or "the built-in fake model (give a URL to check your own)"

    def concurrency(self, settings: ConformanceSettings) -> int:
        return len(DIALECTS)

    @asynccontextmanager
    async def open(self, settings: ConformanceSettings, run: Run) -> AsyncIterator[Any]:
        # Checks share the target's state, so only the dialects' scenarios go side by side.
        side_by_side, run.jobs = run.jobs > 1, 1
        async with AsyncExitStack() as stack:
            if settings.provider:
                from qarig.model_conformance.harness.launch import open_provider

                yield await stack.enter_async_context(open_provider(settings, run))
                return
            if settings.start:
                from qarig.model_conformance.harness.launch import start_gateway

                opening = start_gateway(settings, run, side_by_side)
            elif settings.url:
                url = check_model_url(settings.url)
                opening = connect(
                    Transport(settings, url, find_key(settings, url, run), run, side_by_side)
                )
            else:
                from qarig.model_fake import FakeModel

                url = stack.enter_context(FakeModel()).url
                opening = connect(Transport(settings, url, None, run, side_by_side))
            endpoint = await stack.enter_async_context(opening)
            if side_by_side:
                _start_scenarios(endpoint, run.selected)
            yield endpoint

    @asynccontextmanager
    async def open_check(self, opened: Any, check: Check[Any]) -> AsyncIterator[Any]:
        if not isinstance(opened, Endpoint):
            await opened.prepare(check.id)
            yield opened
            return
        harness = opened.harness(check.variant)
        if check not in rules.checks:
            await harness.prepare(check.id)
        yield harness

    async def call_check(self, opened: Any, check: Check[Any]) -> Observed | None:
        try:
            if check in SENDERS:
                # The rules wait for the same task.
                endpoint: Endpoint = opened
                return await asyncio.shield(endpoint.harness(check.variant).start(check))
            return await super().call_check(opened, check)
        except Blocked as blocked:
            if blocked.violation and blocked.blocker == check.id:
                raise blocked.violation from None
            raise


SUITE = ConformanceSuite()


def provider_tests(provider: Callable[..., Any] | str, /, **settings: Any) -> Callable[..., None]:
    """The adapter checks as pytest items: `test_adapter = provider_tests(make_target)`."""
    from qarig.core import as_pytest

    return as_pytest(SUITE, provider=provider, **settings)
