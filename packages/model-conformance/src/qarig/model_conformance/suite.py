"""The suite `conformance`, for an endpoint, a gateway or an adapter."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from qarig.core import Check, Run, Suite, check_model_url
from qarig.core.policy.model import is_loopback
from qarig.model_conformance.checks.endpoint.rules import endpoint_checks, start_early
from qarig.model_conformance.harness.credentials import find_key
from qarig.model_conformance.harness.discovery import connect
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.settings import ConformanceSettings


# The gateway and adapter checks are imported when needed: an endpoint run starts sooner so.
def _gateway_checks(dialects: Sequence[str]) -> list[Check[Any]]:
    from qarig.model_conformance.checks.gateway import content, faults  # noqa: F401
    from qarig.model_conformance.harness import gateway

    return [check for dialect in dialects for check in gateway.bind(dialect)]


def _provider_checks() -> list[Check[Any]]:
    from qarig.model_conformance.checks.provider import content, faults  # noqa: F401
    from qarig.model_conformance.harness import provider

    return provider.provider_checks()


class ConformanceSuite(Suite[ConformanceSettings, Any]):
    name = "conformance"
    settings = ConformanceSettings
    rivals = (("url", "start", "provider"),)

    def checks(self, settings: ConformanceSettings) -> Sequence[Check[Any]]:
        if settings.provider:
            return _provider_checks()
        dialects = list(dict.fromkeys(settings.api or DIALECTS))
        checks = [check for dialect in dialects for check in endpoint_checks(dialect)]
        return checks + _gateway_checks(dialects) if settings.start else checks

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

    def time_limit(self, settings: ConformanceSettings) -> float:
        remote = settings.url and not is_loopback(urlsplit(settings.url).hostname or "")
        return 1800.0 if remote or settings.live else 115.0

    @asynccontextmanager
    async def open(self, settings: ConformanceSettings, run: Run) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            if settings.provider:
                from qarig.model_conformance.harness.launch import open_provider

                yield await stack.enter_async_context(open_provider(settings, run))
                return
            if settings.start:
                from qarig.model_conformance.harness.launch import start_gateway

                opening = start_gateway(settings, run)
            elif settings.url:
                url = check_model_url(settings.url)
                opening = connect(settings, url, find_key(settings, url, run), run)
            else:
                from qarig.model_fake import FakeModel

                opening = connect(settings, stack.enter_context(FakeModel()).url, None, run)
            endpoint = await stack.enter_async_context(opening)
            start_early(endpoint, run.selected)
            yield endpoint


SUITE = ConformanceSuite()


def provider_tests(provider: Callable[..., Any] | str, /, **settings: Any) -> Callable[..., None]:
    """The adapter checks as pytest items: `test_adapter = provider_tests(make_target)`."""
    from qarig.core import as_pytest

    return as_pytest(SUITE, provider=provider, **settings)
