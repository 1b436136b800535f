"""Opens an adapter, in fixture or live mode."""

import inspect
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from qarig.core import CannotRunError, Run, UsageError, check_model_url, load_target
from qarig.core.processes.apps import leads_to_vendor
from qarig.core.waiting import finish_within
from qarig.model_conformance.endpoint.credentials import find_key
from qarig.model_conformance.providers.rig import Rig
from qarig.model_conformance.providers.target import ProviderTarget, Upstream
from qarig.model_conformance.settings import Settings
from qarig.model_fake import FakeModel


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def _make(settings: Settings, upstream: Upstream | None) -> ProviderTarget:
    made: Any = settings.provider
    made = load_target("conformance", made) if isinstance(made, str) else made
    try:
        if callable(made):
            takes_upstream = bool(inspect.signature(made).parameters)
            if takes_upstream and upstream is None:
                raise UsageError("this provider takes an upstream: for live mode, give its URL")
            made = await _settled(made(upstream) if takes_upstream else made())
    except UsageError:
        raise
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
async def open_provider(settings: Settings, run: Run) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        fake, upstream = None, None
        if settings.url:
            url = check_model_url(settings.url).rstrip("/").removesuffix("/v1")
            upstream = Upstream(url, find_key(settings, url, run) or "none")
        elif not settings.live:
            fake = await stack.enter_async_context(FakeModel())
            upstream = Upstream(fake.url, fake.key)
        # An adapter that reads the environment must not find the user's real keys there.
        safe = {k: v for k, v in os.environ.items() if not leads_to_vendor(k)}
        with patch.dict(os.environ, safe | fake.env() if fake else {}, clear=bool(fake)):
            target = await _make(settings, upstream)
            stack.push_async_callback(lambda: _settled(target.teardown and target.teardown()))
            target = replace(target, model=settings.model or target.model)
            rig = Rig(target, fake, settings.timeout or (10.0 if fake else 120.0))
            try:
                rig.models = list(await finish_within(target.provider.list_models(), rig.timeout))
            except Exception as error:
                rig.models = error
            if fake:
                call = await rig.call(rig.request("Hello", max_output_tokens=16))
                if not fake.journal:
                    raise CannotRunError(
                        f"the fake model saw no request (the call ended with {call.ending:.200}). "
                        "Send requests to the `upstream` that the factory gets, or use --live"
                    )
            else:
                run.notice("live mode sends about 20 requests and spends at most 60,000 tokens")
            yield rig
