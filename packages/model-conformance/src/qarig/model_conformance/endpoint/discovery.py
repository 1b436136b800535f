"""Finds an endpoint's model and its dialects, and says what the run may spend."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from qarig.core import CannotRunError, Inconclusive, Run, Skip
from qarig.model_conformance import prompts
from qarig.model_conformance.endpoint.errors import LOCAL_OVERFLOW
from qarig.model_conformance.endpoint.probe import Probe
from qarig.model_conformance.endpoint.session import Session
from qarig.model_conformance.endpoint.tools import THINKING_TOKENS
from qarig.model_conformance.endpoint.transport import Transport
from qarig.model_conformance.settings import Settings
from qarig.model_conformance.wire.dialects import DIALECTS

if TYPE_CHECKING:
    from qarig.model_fake import FakeModel

_MOST_REQUESTS = 110
"""For one dialect, with the repeats that confirm a difference. A clean run needs about 70."""
_PROMPT_TOKENS = 200


@dataclass
class Endpoint:
    """The target of the endpoint and gateway checks."""

    sessions: dict[str, Session]
    absent: dict[str, str] = field(default_factory=dict)
    upstream: "FakeModel | None" = None

    def session(self, dialect: str) -> Session:
        if dialect in self.absent:
            raise Skip(f"{dialect} is not served ({self.absent[dialect]})")
        return self.sessions[dialect]


def _token_ceiling(settings: Settings, *, local: bool) -> int:
    ordinary = _MOST_REQUESTS * (_PROMPT_TOKENS + 2 * settings.max_tokens)
    thinking = 8 * (max(THINKING_TOKENS, settings.max_tokens) + _PROMPT_TOKENS)
    overflow = settings.context_window or (10 * LOCAL_OVERFLOW if local else 0)
    return ordinary + thinking + 5 * settings.cache_prefix_tokens + 2 * overflow


def _announce(transport: Transport, settings: Settings, dialects: int, run: Run) -> None:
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


async def _choose_model(sessions: list[Session], settings: Settings, run: Run) -> None:
    async def listed(session: Session) -> dict[str, int | None]:
        _, body = await session.transport.get_json(f"{session.base}/models", session.headers)
        return session.dialect.listed_models(body)

    lists = await asyncio.gather(*map(listed, sessions))
    anywhere = next(filter(None, lists), {})
    if not anywhere and not settings.model:
        run.notice("no model is listed, so the name 'default' is sent; set --model")
    for session, own in zip(sessions, lists, strict=True):
        session.model = settings.model or next(iter(own or anywhere), session.model)
        session.context_window = settings.context_window or (anywhere | own).get(session.model)


def _why_absent(probe: Probe) -> str | None:
    """Why this first answer shows that the dialect is not there to be checked."""
    body = "".join(probe.reading.events[-1:]).lstrip()
    if probe.unreachable or (probe.status or 500) in (*range(300, 429), 501):
        return probe.complaint
    if body.startswith("<"):
        return "it answers with HTML"
    return "it answers as chat" if probe.reading.dialect != "chat" and '"choices"' in body else None


async def _greet(session: Session) -> Probe:
    try:
        return await session.probe("text", session.ask(prompts.PLAIN, stream=False))
    except Inconclusive as reason:
        raise CannotRunError(f"even the first request was {reason}") from None


def _nothing_served(url: str, probes: list[Probe], key: str | None) -> CannotRunError:
    probe = next((p for p in probes if p.status not in (404, 405)), probes[0])
    if probe.unreachable:
        return CannotRunError(f"{url}: {probe.trouble}. Is the server running at that address?")
    if probe.status in (401, 403):
        hint = "check the key" if key else "put the key in QA_API_KEY, or use --key-env"
    else:
        hint = "check the URL, --model and --prefix"
    return CannotRunError(f"no model API answers at {url} ({_why_absent(probe)}); {hint}")


@asynccontextmanager
async def connect(
    settings: Settings, url: str, key: str | None, run: Run
) -> AsyncIterator[Endpoint]:
    wanted = settings.api or tuple(DIALECTS)
    # With `--only`, a dialect that no selected check is about gets no request.
    named = [name for name in wanted if any(c.startswith(f"{name}.") for c in run.selected)]
    transport = Transport(settings, url, run)
    # Not from the seed: the cache must be cold in every run.
    nonce = secrets.token_hex(8)
    sessions = [
        Session(DIALECTS[name], transport, settings, url, key, nonce) for name in named or wanted
    ]
    endpoint = Endpoint({session.dialect.name: session for session in sessions})
    async with transport.client:
        try:
            _announce(transport, settings, len(sessions), run)
            await _choose_model(sessions, settings, run)
            probes = await asyncio.gather(*map(_greet, sessions))
            for session, probe in zip(sessions, probes, strict=True):
                # Asked for by name, a dialect that answers with the wrong thing is a finding.
                if (why := _why_absent(probe)) and not (settings.api and probe.status == 200):
                    endpoint.absent[session.dialect.name] = why
            if len(endpoint.absent) == len(sessions):
                raise _nothing_served(url, probes, key)
            if settings.api and endpoint.absent:
                raise _nothing_served(url, [p for p in probes if _why_absent(p)], key)
            served = [s for s in sessions if s.dialect.name not in endpoint.absent]
            run.target += f", model {served[0].model}"
            yield endpoint
        finally:
            await asyncio.gather(*(session.close() for session in sessions))
