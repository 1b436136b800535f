"""Plays one scenario, and marks each of its values by the effect that was seen."""

import contextlib
import time
from collections.abc import Iterator

from qarig.student_loop.browser.tab import DESKTOP, PHONE
from qarig.student_loop.chat.scripting import scripted
from qarig.student_loop.drivers.tutor import current_progress, restore_backup
from qarig.student_loop.harness.launch import BrowserUser
from qarig.student_loop.harness.matrix import faults, local_data
from qarig.student_loop.harness.matrix.coverage import Mark
from qarig.student_loop.harness.matrix.plan import Scenario
from qarig.student_loop.journeys.explore import ask_question
from qarig.student_loop.journeys.questions import (
    SHORT,
    Question,
    may_be_filtered,
    questions,
    tagged,
)
from qarig.student_loop.record import CheckId, RecordedFailure

_HOW_LOADED = "() => performance.getEntriesByType('navigation')[0].type"
_LOADS = {"first-load": "navigate", "reload": "reload", "back": "back_forward"}


def _seen(happened: object, reason: str) -> Mark:
    return Mark("observed", reason) if happened else Mark("missing", f"not seen: {reason}")


class ScenarioJourney:
    """Once it has been played, `marks` has what was seen of each axis."""

    def __init__(
        self, user: BrowserUser, scenario: Scenario, *, tutor: bool, chinese: bool
    ) -> None:
        self.user, self.student, self.scenario = user, user.student, scenario
        self.tutor, self.chinese = tutor, chinese
        self.marks: dict[str, Mark] = {}

    async def __call__(self, _: object) -> None:
        with self._trying("viewport"):
            await self._open()
        with self._trying("data"):
            await self._local_data()
        with self._trying("navigation"):
            await self._navigate()
        refused = self.scenario["network"] in faults.STATUSES
        if refused:
            with self._trying("network"):
                await self._ask(self.scenario["network"])
        # A message that the network refused never reached the model, so it is sent again.
        with self._trying("model", "input", *(() if refused else ("network",))):
            await self._ask("normal" if refused else self.scenario["network"])
        if self.student.record.judged[CheckId.UNCONTROLLED]:
            await self._recover()

    @contextlib.contextmanager
    def _trying(self, *axes: str) -> Iterator[None]:
        failures = self.student.record.failures
        try:
            yield
        finally:
            if new := self.student.record.failures[len(failures) :]:
                self.marks |= dict.fromkeys(axes, Mark("failed", f"{new[0].check}: {new[0].what}"))

    async def _open(self) -> None:
        student, phone = self.student, self.scenario["viewport"] == "phone"
        size = PHONE if phone else DESKTOP
        async with student.step("open"):
            await student.page.set_viewport_size(size)
            stored = (await student.page.context.storage_state())["origins"]
            await student.open()
            await student.find_chat()
            if self.scenario["data"] == "fresh":
                kept = Mark("excluded", "the app is entered with a saved browser state")
                self.marks["data"] = kept if stored else _seen(True, "the storage was empty")
            if self.scenario["navigation"] == "first-load":
                await self._mark_load()
            if self.tutor:
                state = await current_progress(student)
                self.marks["progress"] = _seen(
                    state == self.scenario["progress"], f"the API says {state}"
                )
            if phone:
                await student.phone()
            width = await student.page.evaluate("innerWidth")
            self.marks["viewport"] = _seen(width == size["width"], f"the page was {width} px wide")

    async def _local_data(self) -> None:
        match self.scenario["data"]:
            case "stale":
                self.marks["data"] = await local_data.corrupt(self.user, local_data.aged)
            case "malformed":
                self.marks["data"] = await local_data.corrupt(self.user, local_data.broken)
            case "restore":
                restored = _seen(True, "a message sent after the backup was gone after the restore")
                no_route = Mark("excluded", "the app has no route that restores a backup")
                self.marks["data"] = restored if await restore_backup(self.student) else no_route

    async def _navigate(self) -> None:
        student, way = self.student, self.scenario["navigation"]
        if way == "stream-cut":
            self.marks["navigation"] = await faults.cut_stream(self.user)
        elif way != "first-load":
            async with student.step("reload" if way == "reload" else "leave, and go back"):
                if way == "back":
                    self.user.tab.traffic.leaving = True
                    await student.page.goto("about:blank")
                await (student.back() if way == "back" else student.reload())
                await student.find_chat()
                await self._mark_load()

    async def _mark_load(self) -> None:
        how = await self.student.page.evaluate(_HOW_LOADED)
        wanted = _LOADS[self.scenario["navigation"]]
        self.marks["navigation"] = _seen(how == wanted, f"the browser reports a load by {how}")

    def _question(self) -> Question:
        return questions(self.scenario["input"])[-1 if self.chinese else 0]

    async def _ask(self, network: str) -> None:
        student, question, model = self.student, self._question(), self.scenario["model"]
        reply, started = faults.model_reply(model, question), time.monotonic()
        optional = may_be_filtered(question.message)
        faulty = network in faults.STATUSES or model in faults.MODEL_FAULTS
        async with student.step(f"ask {question.title}: network {network}, model {model}"):
            with (
                faults.network(self.user, network, question) as fault,
                scripted(student.model, question.message, reply, optional=optional) as script,
            ):
                if faulty:
                    await faults.ask_with_fault(self.user, question, script, fault)
                else:
                    await self.user.chat.ask(
                        question.message, script, oversized=question.kind == "long"
                    )
            took = time.monotonic() - started
            if question.kind == "markup":
                student.record.judged.update([CheckId.SCRIPT, CheckId.HANDLER])
        if network in faults.STATUSES:
            elsewhere = Mark("excluded", "messages do not travel in a plain HTTP request")
            refused = _seen(True, f"the message got a {fault.status}, and the page said so")
            self.marks["network"] = refused if fault.carried else elsewhere
            return
        if network == self.scenario["network"]:
            late = fault.delayed and took >= faults.LATENCY
            slow = _seen(late, f"{fault.delayed} requests were {faults.LATENCY:g} s late")
            self.marks["network"] = (
                slow if fault.latency else _seen(True, "the turn ended unhindered")
            )
        self.marks["input"] = _seen(True, "the app took the message and responded")
        if script and script.used:
            in_time = model != "delayed" or took >= faults.DELAY
            self.marks["model"] = _seen(in_time, f"the app asked the model, which was {model}")
        elif model == "normal":
            self.marks["model"] = _seen(True, "the app's own model answered")
        else:
            self.marks["model"] = Mark("excluded", "the app did not ask the fake model")

    async def _recover(self) -> None:
        record = self.student.record
        record.judged[CheckId.NO_RECOVERY] += 1
        known = len(record.failures)
        with contextlib.suppress(RecordedFailure):
            await ask_question(self.student, tagged(SHORT), title="again after the fault")
        if new := record.failures[known:]:
            record.report(CheckId.NO_RECOVERY, f"after the fault, {new[0].what}", new[0].quote)
