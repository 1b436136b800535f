"""Writing a message: the keys that must not send it, and what must not get lost."""

from playwright.async_api import ElementHandle

from qarig.core import Skip
from qarig.model_fake import Request
from qarig.student_loop.actions.session import BRIEF, PATIENCE, Session
from qarig.student_loop.actions.turns import Turn
from qarig.student_loop.chat.scripting import asks_for_a_title
from qarig.student_loop.chat.sending import NotSent

_COMPOSING = 229
"""The key code of any key that an input method takes."""


async def _fill(session: Session, text: str) -> ElementHandle:
    box = await session.tab.part("box")
    assert box
    await box.fill(text)
    return box


async def _require_enter(session: Session) -> None:
    """An app whose button has been used so far may send on Enter too."""
    if (sender := session.chat.sender).way == "enter":
        return
    if not session.upstream.model:
        raise Skip("the app was not seen to send on Enter")
    sender.way, turn, before = "enter", session.upstream.new_turn(), session.tab.last
    if not await sender.try_once(turn.question):
        raise Skip("the app does not send on Enter")
    session.begin(turn, before)
    await session.finish(turn)


async def _require_unsent(session: Session, turn: Turn, key: str) -> None:
    tab = session.tab

    def is_sent() -> bool:
        # One sign is too few: some apps preview a draft, and some ask the model about it.
        signs = (turn.requests, session.shows(turn.end), turn.end not in tab.last.fields)
        return sum(map(bool, signs)) > 1

    if await session.wait(is_sent, BRIEF / 2) or (
        turn.end not in tab.last.fields and await session.wait(is_sent)
    ):
        session.fail(f"{key} sends the message")
    if turn.end not in tab.last.fields:
        session.fail(f"{key} empties the input")


async def confirm_a_composition(session: Session) -> None:
    page, turn = session.tab.page, session.upstream.new_turn()
    await _fill(session, turn.question)
    devtools = await page.context.new_cdp_session(page)
    selection = {"selectionStart": 5, "selectionEnd": 5}
    await devtools.send("Input.imeSetComposition", {"text": "nihao"} | selection)
    enter = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": _COMPOSING}
    await devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown"} | enter)
    await devtools.send("Input.insertText", {"text": "你好"})
    await _require_unsent(session, turn, "the Enter that confirms an input method's text")


async def break_a_line(session: Session) -> None:
    await _require_enter(session)
    if not await session.takes_line_breaks():
        raise Skip("the input has one line")
    turn = session.upstream.new_turn()
    await (await _fill(session, turn.question)).press("Shift+Enter", no_wait_after=True)
    await _require_unsent(session, turn, "Shift+Enter")


async def send_a_blank(session: Session) -> None:
    model, last = session.upstream.model, session.history.turns[-1]
    assert model
    await session.settle()
    before = {id(exchange) for exchange in model.journal}

    def is_for_the_blank(request: Request) -> bool:
        """Its text is blank, or it has the task and the history of this chat's questions."""
        if [message.role for message in request.messages[-1:]] != ["user"]:
            return False
        if not (request.text.strip() or request.results):
            return True
        is_same_task = any(request.system == first.system for first in last.requests)
        is_next = last.closing in request.prompt and last.closing not in request.text
        return is_same_task and is_next and not asks_for_a_title(request)

    def is_sent() -> bool:
        return any(is_for_the_blank(x.request) for x in model.journal if id(x) not in before)

    await session.chat.sender.press(await _fill(session, "   "))
    if await session.wait(is_sent, BRIEF / 2) or (session.busy and await session.wait(is_sent)):
        session.fail("a message of only spaces goes to the model")


async def repeat_the_question(session: Session) -> None:
    """The last one, which must not be the first: that may also stand as the chat's title."""
    model, last = session.upstream.model, session.history.turns[-1]
    assert model
    await session.settle()
    before = {id(exchange) for exchange in model.journal}

    def is_sent() -> bool:
        requests = (x.request for x in model.journal if id(x) not in before)
        return any(last.tag in request.prompt for request in requests)

    try:
        await session.chat.sender.send(last.question, timeout=PATIENCE * session.tab.stretch)
    except NotSent:
        session.fail("a message with the text of the last cannot be sent")
    if not await session.wait(is_sent, 2 * PATIENCE):
        session.fail("a message with the text of the last does not reach the model")
    if not await session.wait(lambda: session.text.count(last.end) > 1):
        session.fail("a message with the text of the last is not shown")


async def press_enter_twice(session: Session) -> None:
    """Before any answer of the server, as an impatient user does on a slow network."""
    await _require_enter(session)
    if session.tab.traffic.posts_forms:
        raise Skip("the app posts a plain form, so the browser decides what a second Enter does")
    turn = session.upstream.new_turn()
    box = await _fill(session, turn.question)
    session.begin(turn, await session.tab.look())
    await box.press("Enter", no_wait_after=True)
    await session.tab.page.keyboard.press("Enter")
    await session.reach_model(turn)
    await session.wait(lambda: session.shows(turn.closing) and not session.busy)

    def is_doubled() -> bool:
        prompts = (request.prompt for request in turn.requests)
        return any(text.count(turn.end) > 1 for text in (session.text, *prompts))

    # Many apps draw the new page before they take the old one away.
    if await session.wait(is_doubled, BRIEF / 2) and not await session.wait(
        lambda: not is_doubled(), BRIEF
    ):
        session.fail("pressing Enter twice sends the message twice")


async def write_during_a_reply(session: Session) -> None:
    gate = await session.start(turn := session.upstream.new_turn())
    await session.settle()
    if not ((box := session.tab.last.box) and box.enabled):
        raise Skip("the input is locked during a reply")
    # Without its tag, so that the model takes no request about the draft for a question.
    draft = f"And what about {session.upstream.new_turn().end}"
    await _fill(session, draft)
    if not await session.wait(lambda: draft in session.tab.last.fields, BRIEF):
        raise Skip("the input takes no text during a reply")
    gate.release()
    await session.finish(turn)
    await session.settle()
    if not await session.wait(lambda: draft in session.tab.last.fields, BRIEF):
        session.fail("what the user has typed during a reply is gone when the reply ends")


async def type_on(session: Session) -> None:
    """Without a click, after a reply that took a while."""
    await _require_enter(session)
    gate = await session.start(turn := session.upstream.new_turn())
    await session.settle()
    gate.release()
    await session.finish(turn)
    # Some apps give the focus back a moment later.
    for _ in range(3):
        await session.settle()
        await session.tab.page.keyboard.type(session.upstream.prefix)
        if await session.wait(lambda: session.upstream.prefix[1:] in session.tab.last.fields, 0.4):
            return
    session.fail("after a reply, typed keys no longer reach the input")
