"""Prints each measured ratio beside its target, and fails the benchmark on a miss."""

import statistics
import sys
import time
from collections.abc import Callable

_missed: list[str] = []


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def alternating(*works: Callable[[], float], rounds: int = 5) -> list[float]:
    """The median of each measurement. They take turns, so that a busy machine slows all alike."""
    samples = [[work() for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def score(
    name: str,
    ratio: float,
    detail: str,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    met = (at_least is None or ratio >= at_least) and (at_most is None or ratio <= at_most)
    target = f">= {at_least:g}" if at_least is not None else f"<= {at_most:g}"
    print(
        f"{'ok' if met else 'MISSED':6}  {name}: {ratio:.2f} (target {target}; {detail})",
        flush=True,
    )
    if not met:
        _missed.append(name)


def finish() -> None:
    sys.exit(1 if _missed else 0)
