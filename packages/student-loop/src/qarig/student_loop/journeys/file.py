"""The journey file, `qarig.journey/1`: what it may hold, and what is wrong with it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from qarig.core import Section, UsageError, read_document
from qarig.student_loop.settings import ChatSettings

ACTIONS = {
    "open": (),
    "click": (),
    "fill": ("text", "env"),
    "choose": ("option",),
    "ask": ("answer", "expect_reply"),
    "stop": ("answer",),
    "expect": ("within", "absent"),
    "api": ("body", "status", "field", "equals", "save_as"),
    "compare": ("with_api", "field"),
    "repeat": ("until", "at_most"),
    "save_state": (),
    "do": (),
}
"""Each action, with the keys that may stand beside it."""
_NEEDS = {"choose": ("option",), "compare": ("with_api", "field"), "repeat": ("until", "at_most")}
_CALL = re.compile(r"(?i)\s*(?:(GET|POST|PUT|PATCH|DELETE|HEAD)\s+)?((?:/|https?://)\S*)\s*")
VARIABLE = re.compile(r"\$\{(\w+)\}")
_MOST_STEPS = 10_000


def split_call(call: str) -> tuple[str, str]:
    """`POST /api/x` as a method and a path. Without a method it is a GET."""
    if not (match := _CALL.fullmatch(call)):
        raise ValueError(f"{call!r} is not a call such as 'GET /api/progress'")
    return (match[1] or "GET").upper(), match[2]


class Until(Section):
    """A state: the page shows `text`, or `field` of `api` is true or `equals` a value."""

    text: str | None = None
    api: str | None = None
    field: str | None = None
    equals: Any = None

    @model_validator(mode="after")
    def _one_state(self) -> Self:
        if (self.text is None) == (self.api is None) or (self.api is None) != (self.field is None):
            raise ValueError("give text, or api and field")
        if self.api is not None:
            split_call(self.api)
        return self


class FileStep(Section):
    name: str | None = None
    open: str | None = None
    click: str | None = None
    fill: str | None = None
    choose: str | None = None
    ask: str | None = None
    stop: str | None = None
    expect: str | None = None
    api: str | None = None
    compare: str | None = None
    repeat: "tuple[FileStep, ...] | None" = None
    save_state: str | None = None
    do: Literal["reload", "back", "phone", "desktop", "explore", "tutor"] | None = None

    text: str | None = None
    env: str | None = None
    option: int | str | None = None
    answer: str | None = None
    expect_reply: str | None = None
    within: str | None = None
    absent: bool = False
    body: Any = None
    status: int | tuple[int, ...] = ()
    field: str | None = None
    equals: Any = None
    save_as: str | None = Field(None, pattern=r"^\w+$")
    with_api: str | None = None
    until: Until | None = None
    at_most: int | None = Field(None, ge=1, le=1000)

    @property
    def action(self) -> str:
        return next(name for name in ACTIONS if name in self.model_fields_set)

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        given = self.model_fields_set - {"name"}
        actions = [name for name in ACTIONS if name in given]
        if len(actions) != 1:
            found = (
                f"has {' and '.join(actions)}" if actions else f"needs one of {', '.join(ACTIONS)}"
            )
            raise ValueError(f"a step does one thing, and this one {found}")
        action = actions[0]
        if stray := sorted(given - {action, *ACTIONS[action]}):
            takes = ", ".join(ACTIONS[action]) or "no other key"
            raise ValueError(f"{stray[0]} does not go with {action}, which takes {takes}")
        if missing := [key for key in _NEEDS.get(action, ()) if key not in given]:
            raise ValueError(f"{action} needs {' and '.join(missing)}")
        value = getattr(self, action)
        if action != "open" and not (value.strip() if isinstance(value, str) else value):
            raise ValueError(f"{action} is empty")
        if action == "fill" and (self.text is None) == (self.env is None):
            raise ValueError("fill needs text, or env with the name of a variable that holds it")
        if {"equals", "save_as"} & given and self.field is None:
            raise ValueError("equals and save_as need a field")
        if isinstance(self.option, int) and self.option < 1:
            raise ValueError("options are counted from 1")
        if self.api:
            split_call(self.api)
        if self.with_api is not None and split_call(self.with_api)[0] != "GET":
            raise ValueError("with_api is read again and again, so it must be a GET")
        return self


class JourneyFile(Section):
    version: Literal[1] = 1
    chat: ChatSettings = Field(default_factory=ChatSettings)
    browser_state: Path | None = None
    steps: tuple[FileStep, ...] = Field(min_length=1, max_length=_MOST_STEPS)


def _walk(
    steps: Sequence[FileStep], at: tuple[str | int, ...]
) -> Iterator[tuple[tuple[str | int, ...], FileStep]]:
    for index, step in enumerate(steps):
        yield (*at, index), step
        yield from _walk(step.repeat or (), (*at, index, "repeat"))


def read_journey(path: Path) -> JourneyFile:
    """Everything that can be known to be wrong without a browser is refused here."""
    document = read_document(path)
    journey = document.parse(JourneyFile)
    saved: set[str | None] = set()
    for place, step in _walk(journey.steps, ("steps",)):
        if step.env is not None and len(os.environ.get(step.env, "").strip()) < 4:
            problem = f"the variable {step.env} is not set, or has fewer than 4 characters"
            raise UsageError(document.describe([*place, "env"], problem))
        for key in ("open", "api", "with_api"):
            for name in set(VARIABLE.findall(getattr(step, key) or "")) - saved:
                problem = f"no earlier step has save_as = {name!r}"
                raise UsageError(document.describe([*place, key], problem))
        saved.add(step.save_as)
    state = journey.browser_state and path.parent / journey.browser_state.expanduser()
    return journey.model_copy(update={"browser_state": state})
