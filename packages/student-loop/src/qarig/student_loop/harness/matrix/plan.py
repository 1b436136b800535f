"""The axes, and the scenarios that cover every pair of their values."""

from collections.abc import Mapping, Sequence

from covertable import make

from qarig.core import UsageError
from qarig.core.errors import suggest

Scenario = dict[str, str]

AXES: dict[str, tuple[str, ...]] = {
    "progress": ("fresh", "partial", "completed", "exercise", "project"),
    "viewport": ("desktop", "phone"),
    "navigation": ("first-load", "reload", "back", "stream-cut"),
    "network": ("normal", "latency", "rate-limit", "backend-failure"),
    "data": ("fresh", "stale", "malformed", "restore"),
    "input": ("concept", "debugging", "long", "instruction", "markup"),
    "model": ("normal", "delayed", "empty", "malformed", "unavailable"),
}
"""The first value of each is the plain one."""

PLAIN: Scenario = {axis: values[0] for axis, values in AXES.items()}
RISKY: tuple[Scenario, ...] = (
    {"input": "instruction", "model": "unavailable"},
    {"data": "malformed", "network": "backend-failure"},
    {"network": "rate-limit", "model": "normal"},
)


def pairwise(axes: Mapping[str, Sequence[str]], *, salt: str) -> list[Scenario]:
    """The risky pairs also run with all else plain, where nothing can mask them."""
    varied = {axis: list(values) for axis, values in axes.items() if len(values) > 1}
    risky = [pair for pair in RISKY if all(value in axes[axis] for axis, value in pair.items())]
    return [PLAIN | row for row in [*risky, *make(varied, salt=salt)]]


def describe(scenario: Scenario) -> str:
    """As `--scenario` takes it."""
    unusual = {axis: value for axis, value in scenario.items() if value != PLAIN[axis]}
    return ",".join(f"{axis}={value}" for axis, value in (unusual or {"model": "normal"}).items())


def parse_scenario(text: str) -> Scenario:
    scenario = dict(PLAIN)
    for pair in text.lower().split(","):
        axis, _, value = (part.strip() for part in pair.partition("="))
        if axis not in AXES:
            raise UsageError(f"scenario: there is no axis {axis!r}; {suggest(axis, AXES)}")
        if value not in AXES[axis]:
            raise UsageError(
                f"scenario: {axis} has no value {value!r}; {suggest(value, AXES[axis])}"
            )
        scenario[axis] = value
    return scenario
