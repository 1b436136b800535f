"""Plays the steps of a journey file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from qarig.student_loop.journeys.explore import explore
from qarig.student_loop.journeys.file import (
    VARIABLE,
    FileStep,
    JourneyFile,
    Until,
    split_call,
)
from qarig.student_loop.journeys.tutor import tutor
from qarig.student_loop.student import Journey, Student

BUILT_IN: dict[str, Journey] = {"explore": explore, "tutor": tutor}


@dataclass(frozen=True)
class FileJourney:
    file: JourneyFile
    folder: Path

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
            if self.student.settings.probe_only and step.action in ("ask", "stop"):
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
                text = os.environ[step.env] if step.env else step.text or ""
                await student.fill(value, text, secret=step.env is not None)
            case "choose":
                await student.choose(value, step.option or "")
            case "ask":
                await self._ask(value, step)
            case "stop":
                await student.stop(value, answer=step.answer)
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

    def _filled(self, text: str) -> str:
        return VARIABLE.sub(lambda match: self.saved.get(match[1], match[0]), text)
