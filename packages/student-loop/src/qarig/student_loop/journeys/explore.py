"""The journey for a chat app of which nothing is known."""

import contextlib
from collections.abc import Iterator

from qarig.model_fake import Reply as ModelReply
from qarig.student_loop.chat.find_input import NoChat
from qarig.student_loop.journeys.questions import ENDLESS, SHORT, Question, questions, tagged
from qarig.student_loop.journeys.student import Student
from qarig.student_loop.record import PageFrozen, StepFailed


async def ask_question(
    student: Student, question: Question, *, title: str = "", drip: float = 0.0
) -> None:
    """Ask one of our own questions, as a step under its title."""
    async with student.step(f"ask {title or question.title}"):
        answer = ModelReply(text=question.answer, drip=drip)
        await student.ask(question.message, answer=answer, oversized=question.kind == "long")


async def explore(student: Student) -> None:
    """Ask each kind of question, stop a reply, reload, and try the phone."""
    talking = not student.settings.probe_only
    if student.page.url == "about:blank":
        async with student.step("open"):
            await student.open()
            await student.find_chat()
    else:
        student.record.entrance = student.page.url

    async def ask(question: Question, *, title: str = "", drip: float = 0.0) -> None:
        """After a turn that failed, more would only wait as long again."""
        nonlocal talking
        if talking:
            talking = False
            with _going_on():
                await ask_question(student, question, title=title, drip=drip)
                talking = True

    chosen = questions(*student.settings.questions)
    for index, question in enumerate(q for q in chosen if q.kind != "long"):
        # The first answer comes slowly, and pauses, so that a stop button can be seen.
        await ask(question, drip=0.0 if index else 0.04)
    if student.can_stop and talking:
        talking, endless = False, tagged(ENDLESS)
        with _going_on():
            await student.stop(endless.message, answer=endless.answer)
            talking = True
        await ask(tagged(SHORT), title="again after stopping")
    async with student.step("reload"):
        await student.reload()
        await student.find_chat()
    await ask(tagged(SHORT), title="again after the reload")
    with _going_on():
        await student.phone()
        await ask(tagged(SHORT), title="on the phone")
    # Last, because a bot that echoes may take minutes over it.
    for question in (q for q in chosen if q.kind == "long" and talking):
        with _going_on():
            async with student.step(f"ask {question.title}"):
                await student.desktop()
                await ask_question(student, question)


@contextlib.contextmanager
def _going_on() -> Iterator[None]:
    """The failure is on record, and later steps may still tell something."""
    try:
        yield
    except (NoChat, PageFrozen):
        raise
    except StepFailed:
        pass
