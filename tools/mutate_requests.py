"""Drops each field of real requests in turn, and counts how many drops `qa conformance` notices.

    tools/run python tools/mutate_requests.py FOLDER

FOLDER has JSON files, each a list of `{"path": ..., "body": ...}`. A relay in front of the fake
model drops one field from every request, and the request checks run on it in both modes.
"""

import asyncio
import json
import re
import sys
from functools import partial
from pathlib import Path

from qarig.core import Inconclusive, RunOptions, temp_folder
from qarig.core.running.execution import new_run
from qarig.model_conformance import SUITE, ConformanceSettings
from qarig.model_conformance.checks.features import judge_of
from qarig.model_conformance.defects.relay import Relay, RelayedExchange
from qarig.model_conformance.grammar.builder import RequestBuilder, Thought
from qarig.model_conformance.grammar.feature import Feature
from qarig.model_conformance.grammar.shapes import fields, shapes
from qarig.model_conformance.harness.discovery import connect
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.gateway import GatewayHarness
from qarig.model_conformance.harness.transport import Transport
from qarig.model_fake import FakeModel

UNSEEN = re.compile(
    r"^(model|stream|store|include|metadata|client_metadata|prompt_cache_key)$|cache_control"
    r"|(?<!\[tool_use\])\.id$|\.(status|annotations|logprobs)$"
    r"|^input\[(user|assistant|developer)\]\.type$"
)
"""Routing, billing and bookkeeping, which do not affect what the model sees."""
DIALECTS = {"/messages": "messages", "/responses": "responses", "/completions": "chat"}
THOUGHTS = dict.fromkeys((False, True), Thought("Any.", "any"))


def real_fields(folder: Path) -> list[tuple[str, str]]:
    """Those that are null wherever they occur say nothing, and are left out."""
    found = set()
    for file in folder.glob("*.json"):
        for request in json.loads(file.read_bytes()):
            dialect = next((d for end, d in DIALECTS.items() if end in request["path"]), "gemini")
            found |= {
                (dialect, path)
                for path, holder, key in fields(request["body"])
                if holder[key] is not None and not UNSEEN.search(path)
            }
    return sorted(found)


def drop(path: str, exchange: RelayedExchange) -> None:
    for found, holder, key in reversed(list(fields(exchange.request))):
        if found == path:
            del holder[key]


def sends(feature: Feature, dialect: str, path: str) -> bool:
    feature.write(request := RequestBuilder(dialect, "", thoughts=THOUGHTS))
    return path in shapes(request.finish("m"))


async def noticed(harness: EndpointHarness, path: str) -> bool:
    """A feature without the field is not changed by its drop, so it is not sent."""
    judge = judge_of(harness)
    for feature in (f for f in judge.features if sends(f, judge.dialect, path)):
        outcome = await judge.outcome(feature)
        blocked = isinstance(outcome.unjudged, Inconclusive) and outcome.unjudged
        if judge.reports(outcome) or getattr(blocked, "violation", None):
            return True
    return False


async def mutate(fake: FakeModel, folder: Path, dialect: str, path: str, *, gateway: bool) -> bool:
    settings = ConformanceSettings(
        api=[dialect], model="fake-1", start="relay" if gateway else None
    )
    run = new_run(SUITE, settings, RunOptions(seed=1), folder)
    make = partial(GatewayHarness, fake) if gateway else EndpointHarness
    dropping = False
    relay = Relay(fake.url, before=lambda exchange: dropping and drop(path, exchange))
    async with (
        relay.listen() as url,
        connect(Transport(settings, url, "key", run, False), make) as e,
    ):
        dropping = True
        return await noticed(e.harness(dialect), path)


async def main(folder: Path) -> None:
    if not (mutations := real_fields(folder)):
        sys.exit(f"{folder} has no requests")
    with FakeModel(allowed_tools=[]) as fake, temp_folder() as scratch:
        for mode in ("gateway", "endpoint"):
            missed = [
                mutation
                for mutation in mutations
                if not await mutate(fake, scratch, *mutation, gateway=mode == "gateway")
            ]
            caught, total = len(mutations) - len(missed), len(mutations)
            print(f"{mode} mode caught {caught} of {total} ({caught / total:.1%}), and missed:")
            print("".join(f"  {dialect}: {path}\n" for dialect, path in missed), flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    asyncio.run(main(Path(sys.argv[1])))
