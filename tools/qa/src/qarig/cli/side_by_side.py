"""Runs suites side by side, each in a process of its own."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from qarig.core import CannotRunError, Child, Suite, wait_for

_LONGEST_SUITE = 7 * 24 * 3600
"""Each suite bounds its own stalls."""


async def for_each(
    suites: Iterable[Suite[Any, Any]], work: Callable[[str], Awaitable[None]]
) -> None:
    """`work` gets each suite's name. If one fails, the others are cancelled."""
    slots = asyncio.Semaphore((os.cpu_count() or 1) + 1)

    async def in_a_slot(name: str) -> None:
        async with slots:
            await work(name)

    # Those that start other programs take longest, so they go first.
    ordered = sorted(suites, key=lambda suite: not suite.needs)
    tasks = [asyncio.create_task(in_a_slot(suite.name)) for suite in ordered]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def run_module(
    name: str, arguments: Sequence[str], on_line: Callable[[str], None] = lambda _: None
) -> None:
    """Run `python -m ARGUMENTS` to its end, and hand on each line as it is printed."""
    async with Child([sys.executable, "-m", *arguments], name=name) as child:
        shown = 0

        def ended() -> bool:
            nonlocal shown
            running = child.running
            for line in child.output.split("\n")[shown:-1]:
                on_line(line)
                shown += 1
            return not running

        await wait_for(ended, timeout=_LONGEST_SUITE, interval=0.1)
    if child.returncode:
        raise CannotRunError(f"{name} ended with status {child.returncode}: {child.tail()}")
