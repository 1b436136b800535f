"""Turns in which the network or the model fails, and what the app must make of them."""

import contextlib
import time
from collections.abc import Iterator

from qarig.model_fake import Reply as ModelReply
from qarig.student_loop.browser.proxy import NetworkFault
from qarig.student_loop.chat import text_patterns
from qarig.student_loop.chat.reply_end import Listener
from qarig.student_loop.chat.reply_text import missing_from
from qarig.student_loop.chat.scripting import Script, scripted
from qarig.student_loop.chat.sending import marker_of
from qarig.student_loop.harness.launch import BrowserUser
from qarig.student_loop.harness.matrix.coverage import Mark
from qarig.student_loop.journeys.questions import SHORT, Question, tagged
from qarig.student_loop.record import CheckId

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
def network(user: BrowserUser, kind: str, question: Question) -> Iterator[NetworkFault]:
    latency = LATENCY if kind == "latency" else 0.0
    fault = NetworkFault(marker_of(question.message), STATUSES.get(kind), latency)
    user.tab.proxy.fault = fault
    try:
        yield fault
    finally:
        user.tab.proxy.fault = None


async def ask_with_fault(
    user: BrowserUser, question: Question, script: Script | None, fault: NetworkFault
) -> None:
    """Judged as a failed turn if a fault was hit, and else as a plain one."""
    tab, record = user.tab, user.tab.record
    last = record.replies[-1].text.splitlines() if record.replies else []

    def same_banner(listener: Listener) -> list[str]:
        """A banner that already says the right thing has no reason to change."""
        waited = (
            not listener.busy and time.monotonic() - listener.sent.at > _SAME_BANNER * tab.stretch
        )
        return [x.text for x in tab.last.lines if waited and x.kind == "error" and x.text in last]

    with tab.traffic.excusing(_CONTROLLED, fault=True):
        listener = await user.chat.send(question.message)
        ended = await user.chat.listen(listener, enough=same_banner)
    if (fault.status and fault.carried) or (script and script.used and script.faulty):
        _judge_failure(user, listener, question, ended=ended, banner=same_banner(listener))
    else:
        user.chat.judge(listener, script, ended=ended)


def _judge_failure(
    user: BrowserUser, listener: Listener, question: Question, *, ended: bool, banner: list[str]
) -> None:
    record, shown = user.tab.record, listener.shown
    user.chat.keep(listener)
    record.judged[CheckId.UNCONTROLLED] += 1
    text = "\n".join([*shown.lines, *shown.errors]) or "\n".join(banner)
    if not ended and listener.busy:
        why = ", and ".join(sorted(listener.busy))
        raise record.abort(CheckId.UNCONTROLLED, f"long after the fault, {why}")
    if not text:
        record.report(CheckId.UNCONTROLLED, "the page says nothing of the fault")
    elif any(map(text_patterns.is_raw_error, text.splitlines())):
        record.report(CheckId.UNCONTROLLED, "the page shows a programmer's error", text)
    elif text_patterns.letters(question.answer).startswith(
        text_patterns.letters(text)
    ) and missing_from(text, question.answer):
        record.report(
            CheckId.UNCONTROLLED, "the reply breaks off, and the page does not say so", text
        )


async def cut_stream(user: BrowserUser) -> Mark:
    """Break the connections while the model is held in the middle of its answer."""
    student, tab, question = user.student, user.tab, tagged(SHORT)
    gate = student.model.gate(question.message) if student.model else None
    reply = ModelReply(text=question.answer, gate=gate.name, after=3) if gate else None
    held: list[float] = []

    def midway(listener: Listener) -> bool:
        if gate and gate.held:
            held.append(time.monotonic())
        # An app that does not stream shows nothing while the model is held.
        return bool(listener.shown.lines) or (bool(held) and held[-1] - held[0] > 2 * tab.stretch)

    async with student.step("cut the stream in the middle of a reply"):
        with (
            scripted(student.model, question.message, reply) as script,
            tab.traffic.excusing(_CONTROLLED, fault=True),
        ):
            try:
                listener = await user.chat.send(question.message)
                await user.chat.listen(listener, script, enough=midway)
                before, cut = listener.shown.text, tab.proxy.cut()
            finally:
                if gate:
                    gate.release()
            ended = await user.chat.listen(listener, script)
        shown = listener.shown
        lacking = (
            missing_from(shown.text, question.answer) if script and script.used else shown.errors
        )
        if cut and (lacking or not shown.lines):
            _judge_failure(user, listener, question, ended=ended, banner=[])
            return Mark("excluded", "the app does not resume a stream that was cut")
        user.chat.judge(listener, script, ended=ended)
    if not cut or shown.text == before:
        return Mark("excluded", "the app has no stream open in the middle of a reply")
    return Mark("observed", f"{cut} connections were cut, and the reply still ended whole")
