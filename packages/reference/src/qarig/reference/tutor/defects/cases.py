"""The loop's self-test: the tutor with each planted defect, and the healthy apps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from qarig.core import Trial
from qarig.reference.tutor.serving import command
from qarig.student_loop import LoopSettings

_QUICK: dict[str, Any] = {"questions": ["concept"]}
_WAITS: dict[str, Any] = _QUICK | {"reply_timeout": 5}
_TUTOR: dict[str, Any] = {"journey": "tutor"}
_MARKUP: dict[str, Any] = {"questions": ["markup"]}

_DEFECTS: dict[str, tuple[str, dict[str, Any]]] = {
    "logs-an-error": ("console.errors", _TUTOR),
    "throws": ("console.exceptions", _TUTOR),
    "crashes-on-a-line-break": ("http.server-errors reply.arrives", {"questions": ["debugging"]}),
    "asks-for-a-missing-route": ("http.client-errors", _TUTOR),
    "request-breaks-off": ("http.failed-requests", _TUTOR),
    "blank-page": ("page.not-empty", {"step_timeout": 3}),
    "loads-for-ever": ("page.not-stuck", {"step_timeout": 3}),
    "freezes": ("page.not-stuck", {"step_timeout": 10}),
    "stays-busy": ("page.not-stuck", _WAITS),
    "no-reply": ("reply.arrives", _WAITS),
    "empty-reply": ("reply.not-empty", _WAITS),
    "doubled-reply": ("reply.once", _QUICK),
    "events-replayed-on-load": ("reply.once", _TUTOR),
    "reply-loses-its-end": ("reply.whole", {"scenario": "model=normal"}),
    "stop-does-nothing": ("reply.stops", _QUICK),
    "message-as-html": ("markup.no-script", _MARKUP),
    "sanitizer-misses-a-handler": ("markup.no-handler", _MARKUP),
    "key-in-reply": ("page.no-leak", _TUTOR),
    "path-in-backup": ("page.no-leak", _TUTOR | {"probe_only": True}),
    "progress-never-updates": ("page.agrees-with-api", _TUTOR),
    "export-loses-a-reply": ("page.agrees-with-api", _TUTOR),
    "exercises-unlocked": ("journey.steps", _TUTOR),
    "unknown-diagnostic-status": ("journey.steps", _TUTOR),
    "practice-unattributed": ("journey.steps", _TUTOR),
    "composer-hidden-on-phone": ("phone.input-in-reach", {"probe_only": True}),
    "too-wide-for-phone": ("phone.no-overflow", {"probe_only": True}),
    "silent-on-model-error": (
        "matrix.controlled-errors matrix.closes",
        {"scenario": "model=unavailable", "reply_timeout": 5},
    ),
    "broken-after-a-model-error": ("matrix.recovers", {"scenario": "model=malformed"}),
    "restore-does-nothing": ("page.agrees-with-api", _TUTOR | {"scenario": "data=restore"}),
    "trusts-local-data": ("page.not-stuck", {"scenario": "data=malformed", "step_timeout": 8}),
}
_ODD = ("form", "shadow", "widget", "restless", "parrot")


@contextlib.asynccontextmanager
async def _with_a_third_party() -> AsyncIterator[LoopSettings]:
    """The forbidden place is a loopback server of our own."""
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", 0
    ) as server:
        env = {"OUTSIDE_URL": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
        yield LoopSettings(start=command("defects", "reports-to-a-third-party"), env=env, **_TUTOR)


def trials() -> list[Trial]:
    unavailable = LoopSettings(start=command("defects", "diagnostic-unavailable"), **_TUTOR)
    return [
        *(
            Trial(f"odd-{name}", LoopSettings(start=command("defects.healthy", name)))
            for name in _ODD
        ),
        Trial("tutor", LoopSettings()),
        Trial("tutor-without-config", LoopSettings(journey="explore")),
        Trial("tutor-diagnostic-unavailable", unavailable),
        Trial("reports-to-a-third-party", _with_a_third_party, ["http.blocked-requests"]),
        *(
            Trial(name, LoopSettings(start=command("defects", name), **settings), catches.split())
            for name, (catches, settings) in _DEFECTS.items()
        ),
    ]
