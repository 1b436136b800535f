"""Starts the user's gateway in front of the fake model."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from qarig.core import CannotRunError, Run, start_app
from qarig.model_conformance.endpoint.credentials import find_key
from qarig.model_conformance.endpoint.discovery import Endpoint, connect
from qarig.model_conformance.settings import Settings
from qarig.model_fake import FakeModel

_WINDOW = 16_000


@asynccontextmanager
async def start_gateway(settings: Settings, run: Run) -> AsyncIterator[Endpoint]:
    key = find_key(settings, "", run) or f"sk-{secrets.token_hex(20)}"
    run.sanitizer.register(key)
    window = settings.context_window or _WINDOW
    model = settings.model or next(iter(settings.aliases), None)
    settings = settings.model_copy(update={"context_window": window, "model": model})
    async with (
        FakeModel(context_window=window) as upstream,
        start_app(settings, {**upstream.env(), "GATEWAY_KEY": key}, logs=run.folder) as app,
        connect(settings, app.url, key, run) as endpoint,
    ):
        if not upstream.journal:
            raise CannotRunError(
                "the fake model saw no request: the gateway must take its upstream from "
                "OPENAI_BASE_URL or ANTHROPIC_BASE_URL. Map them to its own names with `env`"
            )
        endpoint.upstream = upstream
        yield endpoint
