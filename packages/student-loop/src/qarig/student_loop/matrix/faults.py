"""Turns in which the network or the model fails, and what the app must make of them."""

import contextlib
import time
from collections.abc import Iterator

from qarig.model_fake import Reply as ModelReply
from qarig.student_loop.browser.gateway import NetworkFault
from qarig.student_loop.chat import wording
from qarig.student_loop.chat.listening import Listener
from qarig.student_loop.chat.reading import missing_from
from qarig.student_loop.chat.sending import marker_of
from qarig.student_loop.journeys.questions import SHORT, Question, tagged
from qarig.student_loop.matrix.coverage import Mark
from qarig.student_loop.record import Oracle
from qarig.student_loop.scripting import Script, scripted
from qarig.student_loop.stage import Seat

LATENCY = 2.0
DELAY = 1.5
STATUSES = {"rate-limit": 429, "backend-failure": 503}
MODEL_FAULTS = ("empty", "malformed", "unavailable")

_CONTROLLED = (429, 502, 503, 504)
_SAME_BANNER = 3.0


def model_reply(kind: str, question: Question) -> ModelReply:
    if kind == "unavailable":
        return ModelReply(error=503)
    if kind in MODEL_FAULTS:
        return ModelReply.model_validate({"text": question.answer, "fault": kind})
    return ModelReply(text=question.answer, delay=DELAY if kind == "delayed" else 0)


@contextlib.contextmanager
def network(seat: Seat, kind: str, question: Question) -> Iterator[NetworkFault]:
    latency = LATENCY if kind == "latency" else 0.0
    fault = NetworkFault(marker_of(question.message), STATUSES.get(kind), latency)
    seat.tab.gateway.fault = fault
    try:
        yield fault
    finally:
        seat.tab.gateway.fault = None


async def ask_in_trouble(
    seat: Seat, question: Question, script: Script | None, fault: NetworkFault
) -> None:
    """Judged as a failed turn if a fault was hit, and else as a plain one."""
    tab, record = seat.tab, seat.tab.record
    last = record.replies[-1].text.splitlines() if record.replies else []

    def same_banner(listener: Listener) -> list[str]:
        """A banner that already says the right thing has no reason to change."""
        waited = not listener.busy and time.monotonic() - listener.sent.at > _SAME_BANNER
        return [x.text for x in tab.last.lines if waited and x.kind == "error" and x.text in last]

    with tab.traffic.excusing(_CONTROLLED, fault=True):
        listener = await seat.chat.send(question.message)
        ended = await seat.chat.listen(listener, enough=same_banner)
    if (fault.status and fault.carried) or (script and script.used and script.faulty):
        _judge_failure(seat, listener, question, ended=ended, banner=same_banner(listener))
    else:
        seat.chat.judge(listener, script, ended=ended)


def _judge_failure(
    seat: Seat, listener: Listener, question: Question, *, ended: bool, banner: list[str]
) -> None:
    record, shown = seat.tab.record, listener.shown
    seat.chat.keep(listener)
    record.judged[Oracle.UNCONTROLLED] += 1
    text = "\n".join([*shown.lines, *shown.errors]) or "\n".join(banner)
    if not ended and listener.busy:
        why = ", and ".join(sorted(listener.busy))
        raise record.abort(Oracle.UNCONTROLLED, f"long after the fault, {why}")
    if not text:
        record.blame(Oracle.UNCONTROLLED, "the page says nothing of the fault")
    elif any(map(wording.is_raw_error, text.splitlines())):
        record.blame(Oracle.UNCONTROLLED, "the page shows a programmer's error", text)
    elif wording.letters(question.answer).startswith(wording.letters(text)) and missing_from(
        text, question.answer
    ):
        record.blame(
            Oracle.UNCONTROLLED, "the reply breaks off, and the page does not say so", text
        )


async def cut_stream(seat: Seat) -> Mark:
    """Break the connections while the model is held in the middle of its answer."""
    student, tab, question = seat.student, seat.tab, tagged(SHORT)
    gate = student.model.gate(question.message) if student.model else None
    reply = ModelReply(text=question.answer, gate=gate.name, after=3) if gate else None
    held: list[float] = []

    def midway(listener: Listener) -> bool:
        if gate and gate.held:
            held.append(time.monotonic())
        # An app that does not stream shows nothing while the model is held.
        return bool(listener.shown.lines) or (bool(held) and held[-1] - held[0] > 2)

    async with student.step("cut the stream in the middle of a reply"):
        with (
            scripted(student.model, question.message, reply) as script,
            tab.traffic.excusing(_CONTROLLED, fault=True),
        ):
            try:
                listener = await seat.chat.send(question.message)
                await seat.chat.listen(listener, script, enough=midway)
                before, cut = listener.shown.text, tab.gateway.cut()
            finally:
                if gate:
                    gate.release()
            ended = await seat.chat.listen(listener, script)
        shown = listener.shown
        lacking = (
            missing_from(shown.text, question.answer) if script and script.used else shown.errors
        )
        if cut and (lacking or not shown.lines):
            _judge_failure(seat, listener, question, ended=ended, banner=[])
            return Mark("excluded", "the app does not resume a stream that was cut")
        seat.chat.judge(listener, script, ended=ended)
    if not cut or shown.text == before:
        return Mark("excluded", "the app has no stream open in the middle of a reply")
    return Mark("observed", f"{cut} connections were cut, and the reply still ended whole")
