"""The self-test: which check must catch which defect, and what none may report."""

import shlex
import sys
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from qarig.core import SelfTestCase
from qarig.core.suites.defects import Defect
from qarig.model_conformance.defects import adapters, gateways, request_handling, response_format
from qarig.model_conformance.defects.relay import Relay, relay_with
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.settings import ConformanceSettings
from qarig.model_conformance.suite import SUITE
from qarig.model_fake import FakeModel

# D26 and D30 show only when the upstream is known, so they are planted in gateways.
LISTED = {
    "chat.tools.delta-index": "D01 D02 D03",
    "chat.tools.id": "D04 D05",
    "chat.tools.type": "D06",
    "chat.tools.arguments-type": "D07",
    "chat.tools.arguments-json": "D08 D09",
    "chat.tools.split": "D10",
    "chat.tools.name": "D11",
    "chat.tools.choice-named": "D12",
    "chat.finish.tool-calls": "D13",
    "chat.finish.length": "D14",
    "chat.finish.present": "D15",
    "chat.finish.once": "D16",
    "chat.stream.id": "D17",
    "chat.stream.role": "D18",
    "chat.usage.present": "D19",
    "chat.usage.chunk-choices": "D20",
    "chat.usage.once": "D21",
    "chat.usage.reasoning": "D22",
    "chat.stream.terminator": "D23",
    "chat.stream.error-field": "D24",
    "chat.errors.status": "D25",
    "messages.blocks.lifecycle": "D27",
    "messages.blocks.index": "D28",
    "messages.blocks.delta-type": "D29",
    "messages.pairs.arguments": "D31",
    "messages.tools.start-input": "D32",
    "messages.finish.tool-calls": "D33",
    "messages.stream.message-start": "D34",
    "messages.cache.usage": "D35",
    "responses.items.lifecycle": "D36",
    "responses.items.id": "D37",
    "responses.finish.length": "D38",
    "gemini.stream.terminator": "D39",
    "gemini.thinking.signature": "D40",
}
_JUDGED_ON_FAILED_STREAMS = ("*.http", "*.errors", "*.body", "*.stream.framing", "*.stream.shape")
"""Under L12 every stream ends in an error, which rightly keeps other checks from judging."""
_WINDOW = 8000
_GATEWAY = f"{shlex.quote(sys.executable)} -m {gateways.__name__}"


@asynccontextmanager
async def _endpoint(
    relay: Callable[[str], Relay] | None = None, **options: Any
) -> AsyncIterator[ConformanceSettings]:
    async with AsyncExitStack() as stack:
        url = stack.enter_context(FakeModel(context_window=_WINDOW, **options)).url
        url = await stack.enter_async_context(relay(url).listen()) if relay else url
        yield ConformanceSettings(
            url=url, model="fake-1", context_window=30_000, cache_prefix_tokens=1500
        )


def _check_ids(defect: Defect, known: Container[str]) -> list[str]:
    """A defect is planted in every dialect that has its check and is not in `except_in`."""
    dialects = [name for name in DIALECTS if name not in defect.options.get("except_in", ())]
    ids = (f"{name}.{check}" for check in defect.catches for name in dialects)
    return [check_id for check_id in ids if check_id in known]


def _planted() -> Iterator[SelfTestCase]:
    known = {check.id for check in SUITE.catalog()}
    for check_id, names in LISTED.items():
        for name in names.split():
            yield SelfTestCase(name, partial(_endpoint, defects=[name]), [check_id])
    for defect in (*response_format.defects, *request_handling.defects):
        for check_id in _check_ids(defect, known):
            name = f"{check_id.partition('.')[0]}: {defect.name}"
            yield SelfTestCase(name, partial(_endpoint, partial(relay_with, defect)), [check_id])
    for defect in gateways.defects:
        start = f"{_GATEWAY} {shlex.quote(defect.name)}"
        settings = ConformanceSettings(
            start=start, ready="port", timeout=defect.options.get("timeout")
        )
        yield SelfTestCase(f"{defect.name} (gateway)", settings, _check_ids(defect, known))
    yield from adapters.defects.cases(lambda defect: ConformanceSettings(provider=defect.target))


def _healthy() -> Iterator[SelfTestCase]:
    for form in (f"L{number:02}" for number in range(1, 18)):
        only = _JUDGED_ON_FAILED_STREAMS if form == "L12" else None
        yield SelfTestCase(form, partial(_endpoint, forms=[form]), only=only)
    yield SelfTestCase("a model that calls no tool", partial(_endpoint, allowed_tools=[]))
    yield SelfTestCase("a plain relay (gateway)", ConformanceSettings(start=_GATEWAY, ready="port"))
    for name in DIALECTS:
        yield SelfTestCase(f"adapter: {name}", ConformanceSettings(provider=name))


def all_cases() -> list[SelfTestCase]:
    return [*_planted(), *_healthy()]
