"""What ends every step: the checks of the page, then a screenshot if it is safe."""

import contextlib
import re
import sysconfig
import traceback
from pathlib import Path

from playwright.async_api import Error

import qarig
from qarig.core import Run
from qarig.core.sanitize import excerpt
from qarig.model_fake import FakeModel
from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.tab import Tab, obstacle
from qarig.student_loop.chat.conversation import Conversation
from qarig.student_loop.record import CheckId, RecordedFailure, Step

_ALWAYS = (
    CheckId.STEPS,
    CheckId.CONSOLE,
    CheckId.EXCEPTION,
    CheckId.SERVER_ERROR,
    CheckId.CLIENT_ERROR,
    CheckId.FAILED_REQUEST,
    CheckId.BLOCKED_REQUEST,
    CheckId.UNNOTICED,
    CheckId.EMPTY_PAGE,
    CheckId.STUCK,
    CheckId.LEAK,
)
_MOST_SCREENSHOTS = 300


class Inspector:
    def __init__(
        self, tab: Tab, chat: Conversation, run: Run, model: FakeModel | None, folder: Path
    ) -> None:
        self._tab, self._record, self._run, self._folder = tab, tab.record, run, folder
        self._chat, self._model = chat, model
        self._seen = model.journal if model else []
        self._turns = 0
        self.typed: list[str] = []
        """What the student typed. The app may show it."""

    async def close(self, step: Step, *, aborted: bool) -> None:
        tab = self._tab
        step.note = "no screenshot: the page does not answer"
        if not tab.hung:
            with contextlib.suppress(RecordedFailure):
                await self._examine(step, aborted=aborted)
        await tab.traffic.catch_up()
        step.refusal = self._new_refusal()
        if step.status in ("fail", "warn") or aborted:
            snapshot = tab.last
            step.state = {
                "url": snapshot.url,
                "title": snapshot.title,
                "text": excerpt(self._run.sanitizer.redact(snapshot.text), 1000, end=True),
                "controls": snapshot.controls,
                "busy": sorted(snapshot.busy),
                "last_api_answers": [] if tab.hung else await tab.traffic.last_answers(),
            }

    def _new_refusal(self) -> str | None:
        """A 5xx answer is none: the fake gives that only when it is told to."""
        old, self._seen = set(map(id, self._seen)), self._model.journal if self._model else []
        for exchange in self._seen:
            if id(exchange) not in old and exchange.error and (exchange.status or 0) < 500:
                return f"{exchange.method} {exchange.path} got {exchange.status}: {exchange.error}"
        return None

    async def _examine(self, step: Step, *, aborted: bool) -> None:
        tab, record, earlier = self._tab, self._record, self._tab.last
        if not tab.is_inside:
            step.note = "no screenshot: the page is outside the app"
            if not aborted and tab.page.url != "about:blank":
                record.report(CheckId.BLOCKED_REQUEST, "the page left the app", tab.page.url)
            return
        await self._scroll_to_a_bad_turn(step)
        picture = await self._screenshot()
        snapshot = await tab.look()
        if snapshot.empty and not aborted:
            if await tab.until(lambda now: not now.empty, tab.timeout):
                earlier, picture = tab.last, await self._screenshot()
            else:
                record.report(CheckId.EMPTY_PAGE, "the page is empty")
            snapshot = await tab.look()
        record.judged.update(_ALWAYS)
        doubles = record.judged[CheckId.DOUBLED_REPLY]
        self._chat.look_for_copies(snapshot)
        if record.judged[CheckId.DOUBLED_REPLY] > doubles:
            await self._scroll_to_the_input()
            picture = await self._screenshot()
            snapshot = await tab.look()
        if snapshot.ran:
            record.report(CheckId.SCRIPT, "script from a message ran in the page")
        for handler in snapshot.handlers:
            record.report(CheckId.HANDLER, f"{handler} from a message survives in the page")
        # Before and after the screenshot: a toast may come or go in between.
        if unsafe := self._unsafe(snapshot) or self._unsafe(earlier):
            step.note = f"no screenshot: {unsafe}"
        elif picture is None:
            step.note = "no screenshot: none could be taken, or the journey has too many"
        else:
            name = re.sub(
                r"\W+", "-", excerpt(self._run.sanitizer.redact(step.name), 40), flags=re.ASCII
            )
            path = self._folder / f"{len(record.steps):02}-{name.strip('-').lower()}.jpg"
            path.write_bytes(picture)
            step.screenshot, step.note = path.relative_to(self._run.folder).as_posix(), None

    async def _scroll_to_a_bad_turn(self, step: Step) -> None:
        """Some pages grow downwards without following, and the picture would show older turns."""
        tab, turns = self._tab, len(self._record.replies)
        is_turn, self._turns = turns > self._turns, turns
        bad = step.status == "fail" or tab.last.ran or tab.last.handlers
        if is_turn and bad:
            await self._scroll_to_the_input()

    async def _scroll_to_the_input(self) -> None:
        if box := await self._tab.part("box"):
            with contextlib.suppress(Error):
                await self._tab.answered(obstacle(box))

    async def _screenshot(self) -> bytes | None:
        if len(self._record.steps) <= _MOST_SCREENSHOTS:
            with contextlib.suppress(Error):
                shot = self._tab.page.screenshot(type="jpeg", quality=70, caret="initial")
                return await self._tab.answered(shot)
        return None

    def _unsafe(self, snapshot: PageSnapshot) -> str | None:
        """Reports a leak, and says why the page must not be photographed."""
        leaks = self._run.sanitizer.leaks
        text = f"{snapshot.title}\n{snapshot.text}\n{snapshot.fields}"
        if not (kinds := leaks(text, shapes=True)):
            return "the page has too much text to check" if snapshot.cut else None
        for line in text.splitlines():
            found = leaks(line, shapes=True)
            if found and leaks(self._without_own(line), shapes=True):
                self._record.report(CheckId.LEAK, f"the page shows a {found[0]}", line)
        if not any(leaks(line, shapes=True) for line in text.splitlines()):
            self._record.report(CheckId.LEAK, f"the page shows a {kinds[0]}")
        return f"the page shows a {kinds[0]}"

    def _without_own(self, line: str) -> str:
        for typed in self.typed:
            for part in typed.splitlines():
                line = line.replace(" ".join(part.split()), " ") if part.strip() else line
        return line


_NOT_THE_USERS = (
    *qarig.__path__,
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
)


def users_line(error: BaseException) -> str | None:
    """The last line of the user's own code that the error came through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_NOT_THE_USERS):
            return f"{Path(frame.filename).name}:{frame.lineno}: `{frame.line}`"
    return None


def describe(error: Exception) -> tuple[str, str]:
    """What happened in our words, and the error's own, which may quote the app."""
    quote = re.sub(r"(?s)\nCall log:.*", "", str(error))
    if isinstance(error, AssertionError):
        return f"{users_line(error) or 'an assertion'} failed", quote
    return "the step could not be done", quote
