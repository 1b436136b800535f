"""The loop's self-test: the tutor with each planted defect, and the healthy apps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial

from qarig.core import SelfTestCase
from qarig.core.suites.defects import CaseSettings, Defect
from qarig.reference.tutor.defects import defects, page, server  # noqa: F401
from qarig.reference.tutor.serving import command
from qarig.student_loop import LoopSettings

_USES_MODEL = {"form": True, "shadow": True, "widget": True, "restless": False, "parrot": False}
"""The healthy apps that are built in unusual ways."""
_OF_A_BARE_CHAT = (
    *("journey.*", "console.*", "http.*", "page.*", "reply.*", "markup.*", "phone.*"),
    *("input.ime", "privacy.*", "history.*"),
)
"""Those apps send no history and handle no fault, so they are held only to these checks."""


@contextlib.asynccontextmanager
async def _with_a_third_party(settings: LoopSettings) -> AsyncIterator[LoopSettings]:
    """The forbidden place is a loopback server of our own."""
    async with await asyncio.start_server(lambda _, out: out.close(), "127.0.0.1", 0) as outside:
        env = {"OUTSIDE_URL": f"http://127.0.0.1:{outside.sockets[0].getsockname()[1]}"}
        yield settings.model_copy(update={"env": env})


def _settings(defect: Defect) -> CaseSettings:
    settings = LoopSettings(start=command("defects", defect.name), **defect.options)
    return partial(_with_a_third_party, settings) if "OUTSIDE" in str(defect.target) else settings


CASES = [
    *(
        SelfTestCase(
            f"odd-{name}",
            LoopSettings(start=command("defects.healthy", name), uses_model=uses),
            only=_OF_A_BARE_CHAT,
        )
        for name, uses in _USES_MODEL.items()
    ),
    SelfTestCase("tutor", LoopSettings()),
    SelfTestCase("tutor-without-config", LoopSettings(journey="explore")),
    SelfTestCase(
        "tutor-structured",
        LoopSettings(start=command("structured"), journey="tutor", fake_tls=True),
    ),
    *defects.cases(_settings),
]
