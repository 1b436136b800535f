"""Starts a gateway in front of the fake model, or opens an adapter."""

import asyncio
import inspect
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

from qarig.core import CannotRunError, Run, UsageError, check_model_url, load_target, start_app
from qarig.core.processes.apps import fill_placeholders, leads_to_vendor
from qarig.core.waiting import finish_within
from qarig.model_conformance.drivers.base import ProviderTarget, Upstream
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.credentials import find_key
from qarig.model_conformance.harness.discovery import Endpoint, connect
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.harness.provider import BRIEF_TIMEOUT, ProviderHarness
from qarig.model_conformance.harness.transport import REMOTE_TIMEOUT, Transport
from qarig.model_conformance.settings import ConformanceSettings
from qarig.model_fake import FakeModel, Request, ToolCall

_WINDOW = 16_000
_TOOLS = [tool.name for tool in prompts.TOOLS]


def _through_a_tool(request: Request) -> ToolCall | None:
    """A gateway may ask for structured output with a tool that has the check's own schema."""
    names = (tool.name for tool in request.tools if "ripe" in tool.schema.get("properties", ()))
    return next((ToolCall(name=name) for name in names), None)


@asynccontextmanager
async def start_gateway(
    settings: ConformanceSettings, run: Run, side_by_side: bool
) -> AsyncIterator[Endpoint]:
    key = find_key(settings, "", run) or f"sk-{secrets.token_hex(20)}"
    run.sanitizer.register(key)
    window = settings.context_window or _WINDOW
    model = settings.model or next(iter(settings.aliases), None)
    settings = settings.model_copy(update={"context_window": window, "model": model})
    async with (
        FakeModel(context_window=window, tls=settings.fake_tls, allowed_tools=_TOOLS) as upstream,
        start_app(settings, ours := {**upstream.env(), "GATEWAY_KEY": key}, logs=run.folder) as app,
    ):
        upstream.rule(_through_a_tool, text=prompts.FRUIT)
        ours = {**ours, "PORT": str(app.port), "APP_PORT": str(app.port), "APP_URL": app.url}
        headers = {name: fill_placeholders(v, ours) for name, v in settings.headers.items()}
        transport = Transport(
            settings.model_copy(update={"headers": headers}), app.url, key, run, side_by_side
        )
        async with connect(transport, partial(GatewayHarness, upstream)) as endpoint:
            upstream.require_request()
            yield endpoint


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def _make(settings: ConformanceSettings, upstream: Upstream | None) -> ProviderTarget:
    made: Any = settings.provider
    made = load_target("conformance", made) if isinstance(made, str) else made
    try:
        if callable(made):
            takes_upstream = bool(inspect.signature(made).parameters)
            if takes_upstream and upstream is None:
                raise UsageError("this provider takes an upstream: for live mode, give its URL")
            made = made(upstream) if takes_upstream else made()
            made = await asyncio.wait_for(_settled(made), settings.start_timeout)
    except UsageError:
        raise
    except TimeoutError:
        raise CannotRunError("making the provider took too long; raise start_timeout") from None
    except Exception as error:
        raise CannotRunError(
            f"making the provider failed: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(made, ProviderTarget):
        raise UsageError(
            f"the provider must be, or return, a ProviderTarget, not {type(made).__name__}"
        )
    return made


@asynccontextmanager
async def open_provider(settings: ConformanceSettings, run: Run) -> AsyncIterator[ProviderHarness]:
    async with AsyncExitStack() as stack:
        fake, upstream = None, None
        if settings.url:
            url = check_model_url(settings.url).rstrip("/").removesuffix("/v1")
            upstream = Upstream(url, find_key(settings, url, run) or "none")
        elif not settings.live:
            fake = await stack.enter_async_context(FakeModel(allowed_tools=_TOOLS))
            upstream = Upstream(fake.url, fake.key)
        # An adapter that reads the environment must not find the user's real keys there.
        safe = {k: v for k, v in os.environ.items() if not leads_to_vendor(k)}
        with patch.dict(os.environ, safe | fake.env() if fake else {}, clear=bool(fake)):
            target = await _make(settings, upstream)
            stack.push_async_callback(lambda: _settled(target.teardown and target.teardown()))
            target = replace(target, model=settings.model or target.model)
            timeout = settings.timeout or (BRIEF_TIMEOUT if fake else REMOTE_TIMEOUT)
            harness = ProviderHarness(target, fake, run, timeout, settings.timeout or BRIEF_TIMEOUT)
            try:
                listing = target.provider.list_models()
                harness.models = list(await finish_within(listing, harness.brief_timeout))
            except Exception as error:
                harness.models = error
            if not fake:
                run.notice("live mode sends about 20 requests and spends at most 60,000 tokens")
            call = await harness.send_plain_request(timeout)
            if fake:
                fake.require_request(
                    "An adapter gets it as the factory's `upstream`; for its own endpoint, use "
                    f"--live. The call ended with {call.ending}"
                )
            yield harness
