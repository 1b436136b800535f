"""The self-test: which check must catch which defect, and what none may report."""

import shlex
import sys
from collections.abc import AsyncIterator, Callable, Container, Iterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from qarig.core import SelfTestCase
from qarig.core.suites.defects import Defect
from qarig.model_conformance.defects import (
    adapters,
    client_requests,
    gateways,
    request_handling,
    response_format,
)
from qarig.model_conformance.defects.relay import Relay, relay_with
from qarig.model_conformance.protocol.dialects import DIALECTS
from qarig.model_conformance.settings import ConformanceSettings
from qarig.model_conformance.suite import SUITE
from qarig.model_fake import FakeModel

# D26 and D30 show only when the upstream is known, so they are planted in gateways.
LISTED = {
    "D01": ("chat.tools.delta-index", "ollama#7881"),
    "D02": ("chat.tools.delta-index", "ollama#15457"),
    "D03": ("chat.tools.delta-index", "litellm#11407"),
    "D04": ("chat.tools.id", "vllm#18412"),
    "D05": ("chat.tools.id", "camel#3027"),
    "D06": ("chat.tools.type", "vllm#16340"),
    "D07": ("chat.tools.arguments-type", "llama.cpp#20198"),
    "D08": ("chat.tools.arguments-json", "vllm#51697"),
    "D09": ("chat.tools.arguments-json", "vllm#15274"),
    "D10": ("chat.tools.split", "sglang#23071"),
    "D11": ("chat.tools.name", "vercel/ai#16507"),
    "D12": ("chat.tools.choice-named", "llama.cpp#26535"),
    "D13": ("chat.finish.tool-calls", "litellm#12862"),
    "D14": ("chat.finish.length", "vllm#53269"),
    "D15": ("chat.finish.present", "one-api#1299"),
    "D16": ("chat.finish.once", "litellm#2195"),
    "D17": ("chat.stream.id", "litellm#37792"),
    "D18": ("chat.stream.role", "langchainjs#11470"),
    "D19": ("chat.usage.present", "ollama#5200"),
    "D20": ("chat.usage.chunk-choices", "ROCm/ATOM#1711"),
    "D21": ("chat.usage.once", "ogx#5122"),
    "D22": ("chat.usage.reasoning", "CLIProxyAPI#5733"),
    "D23": ("chat.stream.terminator", "ik_llama.cpp#467"),
    "D24": ("chat.stream.error-field", "llama.cpp#14566"),
    "D25": ("chat.errors.status", "litellm#32221"),
    "D27": ("messages.blocks.lifecycle", "ollama#17101"),
    "D28": ("messages.blocks.index", "omlx#1356"),
    "D29": ("messages.blocks.delta-type", "litellm#32357"),
    "D31": ("messages.pairs.arguments", "litellm#25561"),
    "D32": ("messages.tools.start-input", "llama.cpp#22960"),
    "D33": ("messages.finish.tool-calls", "litellm#34692"),
    "D34": ("messages.stream.message-start", "vllm#45367"),
    "D35": ("messages.cache.usage", "vllm#40912"),
    "D36": ("responses.items.lifecycle", "litellm#41185"),
    "D37": ("responses.items.id", "litellm#30071"),
    "D38": ("responses.finish.length", "ollama#17239"),
    "D39": ("gemini.stream.terminator", "gemini-cli#16162"),
    "D40": ("gemini.thinking.signature", "OmniRoute#9221"),
    "D41": ("chat.stream.sdk-assembly", "agent-framework#7651"),
}
"""The fake's own defects, each with its check and the public report that it comes from."""
_WHOLE_SUITE = ("D01", "D13", "D23", "D29", "D35", "D37", "D39")
"""With these, and each relay that has a source, the whole dialect runs and one check may report."""
_JUDGED_ON_FAILED_STREAMS = ("*.http", "*.errors", "*.body", "*.stream.framing", "*.stream.shape")
"""Under L12 every stream ends in an error, which rightly keeps other checks from judging."""
_WINDOW = 8000
_GATEWAY = f"{shlex.quote(sys.executable)} -m {gateways.__name__}"


@asynccontextmanager
async def _endpoint(
    relay: Callable[[str], Relay] | None = None, client: Any = None, **options: Any
) -> AsyncIterator[ConformanceSettings]:
    async with AsyncExitStack() as stack:
        url = stack.enter_context(FakeModel(context_window=_WINDOW, **options)).url
        url = await stack.enter_async_context(relay(url).listen()) if relay else url
        yield ConformanceSettings(
            url=url, client=client, model="fake-1", context_window=30_000, cache_prefix_tokens=1500
        )


def _check_ids(defect: Defect, known: Container[str]) -> list[str]:
    """A defect is planted in every dialect that has its check and is not in `except_in`."""
    dialects = [name for name in DIALECTS if name not in defect.options.get("except_in", ())]
    ids = (f"{name}.{check}" for check in defect.catches for name in dialects)
    return [check_id for check_id in ids if check_id in known]


def _case(
    name: str, source: str | None, target: Any, check_id: str, *, whole: bool
) -> SelfTestCase:
    only = [f"{check_id.partition('.')[0]}.*"] if whole else None
    name += f" ({source})" if source else ""
    return SelfTestCase(name, target, [check_id], only, one_finding=whole)


def _planted() -> Iterator[SelfTestCase]:
    known = {check.id for check in SUITE.catalog()}
    for name, (check_id, source) in LISTED.items():
        target = partial(_endpoint, defects=[name])
        yield _case(name, source, target, check_id, whole=name in _WHOLE_SUITE)
    for defect in (*response_format.defects, *request_handling.defects, *client_requests.defects):
        source, target = (
            defect.options.get("source"),
            partial(_endpoint, partial(relay_with, defect)),
        )
        for check_id in _check_ids(defect, known):
            # A defect that breaks several clients of a dialect is a case for each.
            subject = check_id if ".client." in check_id else check_id.partition(".")[0]
            target = partial(target, client=check_id.partition(".client.")[2] or None)
            yield _case(f"{subject}: {defect.name}", source, target, check_id, whole=bool(source))
    for defect in gateways.defects:
        start = f"{_GATEWAY} {shlex.quote(defect.name)}"
        settings = ConformanceSettings(
            start=start, ready="port", timeout=defect.options.get("timeout")
        )
        where = ", ".join(filter(None, ["gateway", defect.options.get("source")]))
        yield SelfTestCase(f"{defect.name} ({where})", settings, _check_ids(defect, known))
    yield from adapters.defects.cases(lambda defect: ConformanceSettings(provider=defect.target))


def _healthy() -> Iterator[SelfTestCase]:
    for form in (f"L{number:02}" for number in range(1, 20)):
        only = _JUDGED_ON_FAILED_STREAMS if form == "L12" else None
        yield SelfTestCase(form, partial(_endpoint, forms=[form]), only=only)
    yield SelfTestCase("a model that calls no tool", partial(_endpoint, allowed_tools=[]))
    yield SelfTestCase("a plain relay (gateway)", ConformanceSettings(start=_GATEWAY, ready="port"))
    for name in DIALECTS:
        yield SelfTestCase(f"adapter: {name}", ConformanceSettings(provider=name))


def all_cases() -> list[SelfTestCase]:
    return [*_planted(), *_healthy()]
