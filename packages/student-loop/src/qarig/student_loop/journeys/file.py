"""The journey file, `qarig.journey/2`: what it may hold, and how its steps are played."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

from pydantic import Field, model_validator

from qarig.core import Section, UsageError, read_document
from qarig.core.processes.apps import fill_placeholders
from qarig.student_loop.actions import catalog
from qarig.student_loop.journeys.explore import explore
from qarig.student_loop.journeys.student import Journey, Student
from qarig.student_loop.journeys.tutor import tutor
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
    "act": (),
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
    act: str | None = None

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
        if self.act is not None and self.act not in catalog.ACTIONS:
            raise ValueError(f"{self.act!r} is no action; there are {', '.join(catalog.ACTIONS)}")
        if self.api:
            split_call(self.api)
        if self.with_api is not None and split_call(self.with_api)[0] != "GET":
            raise ValueError("with_api is read again and again, so it must be a GET")
        return self


class JourneyFile(Section):
    version: Literal[1, 2] = 2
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


BUILT_IN: dict[str, Journey] = {"explore": explore, "tutor": tutor}


@dataclass(frozen=True)
class FileJourney:
    file: JourneyFile
    folder: Path

    @property
    def explores(self) -> bool:
        return any(step.do == "explore" for step in self.file.steps)

    async def __call__(self, student: Student) -> None:
        student.use_chat(self.file.chat)
        first = self.file.steps[0]
        if first.open is None and first.do not in BUILT_IN:
            await student.open()
        await _Player(student, self.folder).play(self.file.steps)


@dataclass
class _Player:
    student: Student
    folder: Path
    saved: dict[str, str] = field(default_factory=dict)

    async def play(self, steps: Sequence[FileStep]) -> None:
        for step in steps:
            if self.student.settings.probe_only and step.action in ("ask", "stop", "act"):
                continue
            if step.name:
                async with self.student.step(step.name):
                    await self._act(step)
            else:
                await self._act(step)

    async def _act(self, step: FileStep) -> None:
        student, value = self.student, getattr(step, step.action)
        match step.action:
            case "open":
                await student.open(self._filled(value))
            case "click":
                await student.click(value)
            case "fill":
                text = os.environ[step.env] if step.env else self._with_model(step.text or "")
                await student.fill(value, text, secret=step.env is not None)
            case "choose":
                await student.choose(value, step.option or "")
            case "ask":
                await self._ask(value, step)
            case "stop":
                await student.stop(value, answer=step.answer)
            case "act":
                await student.act(value)
            case "expect":
                await student.expect_text(value, within=step.within, absent=step.absent)
            case "api":
                await self._call(value, step)
            case "compare":
                path = split_call(self._filled(step.with_api or ""))[1]
                await student.compare(value, path, step.field or "")
            case "repeat":
                assert step.until is not None
                until, bound = step.until, step.at_most or 1
                await student.repeat(
                    lambda: self.play(value), until=lambda: self._holds(until), at_most=bound
                )
            case "save_state":
                await student.save_state(self.folder / value)
            case _:
                await (BUILT_IN.get(value) or getattr(Student, value))(student)

    async def _ask(self, message: str, step: FileStep) -> None:
        reply = await self.student.ask(message, answer=step.answer)
        if " ".join((step.expect_reply or "").split()) not in " ".join(reply.text.split()):
            async with self.student.step("expect the reply"):
                self.student.fail(f"the reply lacks {step.expect_reply!r}", quote=reply.text)

    async def _call(self, call: str, step: FileStep) -> None:
        method, path = split_call(self._filled(call))
        async with self.student.step(f"{method} {path}"):
            answer = await self.student.api(method, path, json=step.body, status=step.status)
            if step.field is None:
                return
            value = answer.get(step.field)
            if value is None:
                self.student.fail(f"{path} has no field {step.field!r}", quote=answer.text)
            if step.equals is not None and value != step.equals:
                self.student.fail(f"{step.field} of {path} is not {step.equals!r}", quote=value)
            if step.save_as:
                self.saved[step.save_as] = quote(str(value), safe="")

    async def _holds(self, until: Until) -> bool:
        if until.text is not None:
            return await self.student.shows(until.text)
        answer = await self.student.api(*split_call(self._filled(until.api or "")))
        value = answer.get(until.field or "")
        return bool(value if until.equals is None else value == until.equals)

    def _with_model(self, text: str) -> str:
        """Some apps are told their model in a settings form."""
        return fill_placeholders(text, model.env()) if (model := self.student.model) else text

    def _filled(self, text: str) -> str:
        return VARIABLE.sub(lambda match: self.saved.get(match[1], match[0]), text)
