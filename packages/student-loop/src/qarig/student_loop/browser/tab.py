"""One page in a browser context of its own."""

import asyncio
import contextlib
import dataclasses
import json
import re
import statistics
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from playwright.async_api import Browser, Dialog, ElementHandle, Error, Frame, Page, ViewportSize

from qarig.core import CannotRunError, Policy, UsageError, wait_for
from qarig.core.waiting import OverdueError, finish_within
from qarig.student_loop.browser.proxy import BrowserProxy
from qarig.student_loop.browser.snapshot import PageSnapshot
from qarig.student_loop.browser.traffic import Traffic
from qarig.student_loop.record import CheckId, Record
from qarig.student_loop.settings import ChatSettings, LoopSettings

T = TypeVar("T")

DESKTOP: ViewportSize = {"width": 1366, "height": 920}
PHONE: ViewportSize = {"width": 390, "height": 844}
_MOST_FRAMES = 12
_FROZEN = 10.0
"""A page that is silent for less may only be on a busy machine."""
_QUICK_LOOK = 0.05
"""Seconds that a look at the page may take on a machine that is not loaded."""
_POLL = 0.04
_EARLY_POLL = 0.004
_EARLY_PERIOD = 0.2
_MOST_STRETCH = 6.0
_DEFAULT_TIMEOUT = LoopSettings.model_fields["step_timeout"].default
_LIMITED_ELSEWHERE = 86400.0
"""For a `wait_for` that is ended by another limit, which knows what to report."""


class Preset(NamedTuple):
    sign: str
    """A selector that only this framework's pages match."""
    chat: ChatSettings


@cache
def _scripts() -> str:
    names = ("guard.js", "controls.js", "sensor.js", "landmarks.js")
    return "\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names)


class Tab:
    def __init__(
        self,
        page: Page,
        proxy: BrowserProxy,
        traffic: Traffic,
        record: Record,
        settings: LoopSettings,
        presets: Mapping[str, Preset],
    ) -> None:
        self.page, self.proxy, self.traffic = page, proxy, traffic
        self.record, self.settings = record, settings
        self.chat, self._presets = settings.chat, presets
        self.last = PageSnapshot()
        self.timeout = settings.step_timeout
        """Seconds to wait for something to appear."""
        self.hung = False
        self.had_box = False
        self.dialogs: list[str] = []
        """What the page has said with `alert`, `confirm` or `prompt`."""
        self.dialog_answer: str | None = None
        """Unset, such a dialog is dismissed."""
        self._chat_frame = page.main_frame
        self._looks = deque([0.0], maxlen=15)
        self._framework: str | None = None
        page.on("framenavigated", self._navigated)
        page.on("dialog", self._dialog)

    @property
    def selectors(self) -> ChatSettings:
        return self.chat.over(self._presets[self._framework].chat) if self._framework else self.chat

    @property
    def stretch(self) -> float:
        """The factor for short waits: above 1 with a longer `step_timeout`, or on a slow page."""
        load = min(statistics.fmean(self._looks) / _QUICK_LOOK, _MOST_STRETCH)
        return float(max(1.0, load, self.settings.step_timeout / _DEFAULT_TIMEOUT))

    @property
    def is_inside(self) -> bool:
        return self.page.url.startswith("http") and self.proxy.allows(self.page.url)

    @property
    def frames(self) -> list[Frame]:
        reached = [frame for frame in self.page.frames if self.proxy.allows(frame.url)]
        return reached[:_MOST_FRAMES]

    async def answered(self, work: Awaitable[T]) -> T:
        """Anything that needs the page's own thread, which a script may never give back."""
        limit = max(self.settings.step_timeout, _FROZEN)
        try:
            return await finish_within(work, limit)
        except OverdueError:
            self.hung = True
            raise self.record.abort(CheckId.STUCK, f"the page froze for {limit:g} s") from None

    async def look(self) -> PageSnapshot:
        async def settled() -> PageSnapshot | None:
            with contextlib.suppress(_Navigating):
                return await self._look_unless_posting()
            return None

        started = time.monotonic()
        self.last = await self.answered(wait_for(settled, timeout=_LIMITED_ELSEWHERE))
        self._looks.append(time.monotonic() - started)
        self.had_box |= self.last.box is not None
        if self.last.framework and not self._framework:
            self._framework = self.last.framework
            return await self.look()
        return self.last

    async def keep_trying(
        self, attempt: Callable[[], Awaitable[T | None]], timeout: float
    ) -> T | None:
        """The first result, or None. It asks often at first, since most pages answer at once."""
        deadline = time.monotonic() + timeout
        # On a large page or a loaded machine, asking less often leaves more time to the app.
        usual = _POLL * self.stretch
        early = min(max(_EARLY_POLL, 2 * statistics.median(self._looks)), usual)
        found = await _poll(attempt, min(_EARLY_PERIOD, timeout), early)
        if found is None and timeout > _EARLY_PERIOD:
            found = await _poll(attempt, deadline - time.monotonic(), usual)
        return found

    async def until(
        self, test: Callable[[PageSnapshot], object], timeout: float
    ) -> PageSnapshot | None:
        """The first snapshot that passes the test, or None. A look that has begun is finished."""

        async def attempt() -> PageSnapshot | None:
            snapshot = await self.look()
            return snapshot if test(snapshot) else None

        return await self.keep_trying(attempt, timeout)

    async def idle(self) -> bool | None:
        """True when no write is under way and the page shows no busy sign."""
        snapshot = await self.look()
        writing = any(request.method != "GET" for request in self.traffic.open)
        return not (writing or snapshot.working) or None

    async def part(self, name: str, *arguments: object) -> ElementHandle | None:
        """The element that a function of our scripts finds. The box's frame is searched first."""
        call = f"window.__qarig?.{name}(...given){'[1]' if name == 'box' else ''}"
        script = f"given => (window.__qarig?.survey(), {call})"
        for frame in dict.fromkeys([self._chat_frame, *self.frames]):
            with contextlib.suppress(Error):
                found = frame.evaluate_handle(script, [self.selectors.model_dump(), *arguments])
                if element := (await self.answered(found)).as_element():
                    return element
        return None

    async def measure(self, name: str, *arguments: object) -> Any:
        """What a function of our scripts gives in the box's frame."""
        script = f"given => (__qarig.survey(), __qarig.{name}(...given))"
        given = [self.selectors.model_dump(), *arguments]
        return await self.answered(self._chat_frame.evaluate(script, given))

    async def navigate(self, go: Callable[[], Awaitable[object]]) -> None:
        """Load a page, and wait until it is parsed."""
        self.traffic.leaving = self.page.url != "about:blank"
        try:
            await go()
        finally:
            self.traffic.leaving = False
        await self.until(lambda now: now.parsed or not self.is_inside, self.settings.step_timeout)

    async def reload(self) -> None:
        await self.navigate(lambda: self.page.reload(wait_until="commit"))

    async def _look_unless_posting(self) -> PageSnapshot:
        """A page whose form is on its way runs no script, and yet is not frozen."""
        looking = asyncio.ensure_future(self._look())
        try:
            while not (await asyncio.wait([looking], timeout=_QUICK_LOOK * 4))[0]:
                if any(request.resource_type == "document" for request in self.traffic.unanswered):
                    return dataclasses.replace(self.last, busy={"the next page is loading"})
            return looking.result()
        finally:
            looking.cancel()

    async def _look(self) -> PageSnapshot:
        snapshot = PageSnapshot(url=self.page.url)
        for frame in self.frames:
            report = await self._report(frame)
            if report and snapshot.add(json.loads(report), main=frame is self.page.main_frame):
                self._chat_frame = frame
        return snapshot

    async def _report(self, frame: Frame) -> Any:
        script = "([chat, signs]) => window.__qarig?.look?.(chat, signs) ?? false"
        signs = {name: preset.sign for name, preset in self._presets.items()}
        try:
            report = await frame.evaluate(script, [self.selectors.model_dump(), signs])
            if report is False:
                await frame.evaluate(_scripts())
        except Error as error:
            if wrong := re.search(r"'(.*)' is not a valid selector", error.message):
                selector = wrong[1].rpartition(": '")[2]
                raise UsageError(f"chat: {selector!r} is not a valid CSS selector") from None
            if self.page.is_closed() or "crashed" in error.message:
                self.hung = True
                raise self.record.abort(CheckId.STUCK, "the page is gone") from None
            if "navigat" not in error.message and frame is self.page.main_frame:
                raise CannotRunError(f"cannot read the page: {error.message}") from None
            report = False
        if report is False and frame is self.page.main_frame:
            raise _Navigating
        return report

    def _navigated(self, frame: Frame) -> None:
        if frame is self.page.main_frame:
            self.traffic.leaving = False

    async def _dialog(self, dialog: Dialog) -> None:
        self.dialogs.append(dialog.message)
        agreed = dialog.type == "beforeunload" or self.dialog_answer is not None
        with contextlib.suppress(Error):
            await (dialog.accept(self.dialog_answer) if agreed else dialog.dismiss())


async def obstacle(element: ElementHandle) -> str:
    """Scroll to it as far as a person could, and say why it is still out of reach, if it is."""
    why: str = await element.evaluate("element => __qarig.obstacle(element)")
    return why


class _Navigating(Exception):
    """The document changed under the look."""


async def _poll(
    attempt: Callable[[], Awaitable[T | None]], timeout: float, interval: float
) -> T | None:
    """`wait_for`, but an attempt under way at the limit may finish: each has a limit of its own."""
    deadline = time.monotonic() + timeout

    async def once() -> tuple[T | None] | None:
        # In a tuple, so that the last attempt's None ends the wait too.
        late = time.monotonic() >= deadline
        value = await attempt()
        return (value,) if value is not None or late else None

    return (await wait_for(once, timeout=timeout + _LIMITED_ELSEWHERE, interval=interval))[0]


@contextlib.asynccontextmanager
async def open_tab(
    browser: Browser,
    proxy: BrowserProxy,
    record: Record,
    settings: LoopSettings,
    policy: Policy,
    presets: Mapping[str, Preset],
    *,
    state: Any = None,
    trace: Path | None = None,
) -> AsyncIterator[Tab]:
    try:
        context = await browser.new_context(
            viewport=DESKTOP, proxy=proxy.settings, storage_state=state, accept_downloads=False
        )
    except Error as error:
        if state is None:
            raise
        raise UsageError(f"{settings.browser_state}: {error.message.splitlines()[0]}") from None
    try:
        context.set_default_timeout(max(settings.step_timeout, _FROZEN) * 1000)
        traffic = Traffic(context, proxy, record, policy, settings.step_timeout)
        await context.add_init_script(_scripts())
        if trace:
            await context.tracing.start(screenshots=True, snapshots=True)
        yield Tab(await context.new_page(), proxy, traffic, record, settings, presets)
        await traffic.catch_up()
        traffic.leaving = True
    finally:
        with contextlib.suppress(Error, OverdueError):
            if trace:
                await finish_within(context.tracing.stop(path=trace), 15)
            await finish_within(context.close(), 10)
