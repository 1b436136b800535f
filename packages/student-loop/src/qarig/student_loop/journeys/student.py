"""The steps that every journey is made of."""

import contextlib
import json as jsonlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urljoin, urlsplit

from playwright.async_api import Error, Page

from qarig.core import GuardError, Run, Skip, UsageError, evidence
from qarig.core.reports.folders import new_run_folder
from qarig.core.sanitize import excerpt
from qarig.model_fake import FakeModel
from qarig.model_fake import Reply as ModelReply
from qarig.student_loop.actions.catalog import ACTIONS, perform
from qarig.student_loop.actions.session import Session
from qarig.student_loop.actions.upstream import Upstream
from qarig.student_loop.browser import locating, races
from qarig.student_loop.browser.proxy import LOCAL_NAMES
from qarig.student_loop.browser.storage import state_of
from qarig.student_loop.browser.tab import DESKTOP, PHONE, Tab
from qarig.student_loop.chat.conversation import Conversation
from qarig.student_loop.chat.find_input import NoChat, find_input
from qarig.student_loop.chat.phone import judge_phone
from qarig.student_loop.chat.scripting import Form, scripted
from qarig.student_loop.journeys.api_response import FETCH, ApiAnswer, holds
from qarig.student_loop.journeys.inspection import Inspector, describe
from qarig.student_loop.journeys.questions import may_be_filtered
from qarig.student_loop.record import (
    TRAFFIC_CHECKS,
    CheckId,
    PageFrozen,
    RecordedFailure,
    Reply,
    Step,
)
from qarig.student_loop.settings import ChatSettings, LoopPolicy, LoopSettings

_CATCH_UP = 5.0
"""Seconds that a page may lag behind its API."""


class Student:
    """A user in a browser. Each action is a step, with the checks and a screenshot at its end.

    A `target` is the label or the text that a person would go by, or a selector that starts with
    `#`, `.`, `[`, `css=`, `role=` or `xpath=`. A step that cannot go on raises `StepFailed`.
    """

    def __init__(
        self,
        tab: Tab,
        chat: Conversation,
        run: Run,
        url: str,
        model: FakeModel | None,
        *,
        strict: bool = False,
    ) -> None:
        self.url = url
        self.model = model
        """The fake model, if qarig started the app."""
        self.settings: LoopSettings = tab.settings
        self.policy = run.policy.section("loop", LoopPolicy)
        self.seed = run.seed
        self.record = tab.record
        self._tab, self._run, self._strict = tab, run, strict
        self._chat = chat
        self._inspector = Inspector(
            tab, chat, run, model, new_run_folder(run.folder / "steps", tab.record.name)
        )
        self._in_step = self._has_opened = False
        self._session: Session | None = None
        self._form: Form | None = None

    @property
    def page(self) -> Page:
        """Playwright's page, for what no step does."""
        return self._tab.page

    @property
    def can_stop(self) -> bool:
        """Whether a stop button has been seen."""
        return self._chat.has_stop

    @property
    def _catch_up(self) -> float:
        return min(_CATCH_UP * self._tab.stretch, self._tab.timeout)

    def use_chat(self, chat: ChatSettings) -> None:
        """Say where the chat's parts are. What the config sets still wins."""
        self._tab.chat = self.settings.chat.over(chat)

    def use_form(self, form: Form) -> None:
        """Pass each reply of the fake model through `form(request, reply)`, such as into JSON."""
        if self.model and not self._form:
            self.model.rule(lambda request: form(request, ModelReply()))
        self._form = form

    @contextlib.asynccontextmanager
    async def step(self, name: str) -> AsyncIterator[None]:
        """Make one step of the actions inside."""
        if self._in_step:
            yield
            return
        record, step, started = self.record, Step(name), time.monotonic()
        record.steps.append(step)
        failure: AssertionError | None = None
        try:
            self._in_step = True
            try:
                yield
            except NoChat as error:
                failure, record.obstacle, step.status = error, str(error), "fail"
            except RecordedFailure as error:
                failure, step.status = error, "fail"
            except (AssertionError, Error) as error:
                failure = record.abort(CheckId.STEPS, *describe(error))
            await self._inspector.close(step, aborted=failure is not None)
        except BaseException:
            step.status = "fail" if step.status == "fail" else "inconclusive"
            step.note = "no screenshot: the step was cut off"
            raise
        finally:
            self._in_step = False
            step.duration_ms = round((time.monotonic() - started) * 1000)
        if (found := record.unraised()) and (self._strict or self._tab.hung):
            failure = RecordedFailure(found)
        if failure:
            safe = self._run.sanitizer.redact_message(f"at the step {name!r}: {failure}")
            raise (PageFrozen if self._tab.hung else type(failure))(safe) from None

    def fail(self, what: str, *, quote: object = "") -> NoReturn:
        """End the step: the app is not as the journey expects. `quote` is the app's own text."""
        raise self.record.abort(CheckId.STEPS, what, str(quote))

    def skip(self, why: str) -> None:
        """Mark the step as one that had nothing to do, and say why in the report."""
        self.record.skip(why)

    def check_matches_api(self, same: bool, what: str, *, quote: object = "") -> None:
        """Report `what` as a contradiction between the page and the API, unless `same`."""
        self.record.judged[CheckId.CONTRADICTION] += 1
        if not same:
            self.record.report(CheckId.CONTRADICTION, what, str(quote))

    async def open(self, path: str = "") -> None:
        """Go to the app, or to a path in it."""
        async with self.step(f"open {path}".strip()):
            url = self._inside(path)
            await self._navigate(lambda: self.page.goto(url, wait_until="commit"))

    async def reload(self) -> None:
        async with self._on_the_page("reload"):
            await self._navigate(lambda: self.page.reload(wait_until="commit"))

    async def reload_with_delays(self) -> None:
        """Reload once for each request of the last load, with that request coming last."""
        await self._arrive()
        for late in races.routes_of_the_load(self._tab):
            async with self.step(f"reload with {late} late"):
                await races.reload_with_late(self._tab, late)
                await find_input(self._tab)

    async def back(self) -> None:
        async with self._on_the_page("go back"):
            await self._navigate(lambda: self.page.go_back(wait_until="commit"))

    async def find_chat(self) -> None:
        """Wait until the chat takes text."""
        async with self._on_the_page("find the chat"):
            await find_input(self._tab)

    async def phone(self) -> None:
        """Shrink to 390 by 844, where the input must be in reach and nothing should overflow."""
        async with self._on_the_page("phone"):
            await self.page.set_viewport_size(PHONE)
            await judge_phone(self._tab, needs_button=self._chat.sender.way == "button")
            self._chat.sender.way = None  # on a phone, Enter often only breaks the line

    async def desktop(self) -> None:
        """Return to 1366 by 920."""
        async with self._on_the_page("desktop"):
            await self.page.set_viewport_size(DESKTOP)

    async def click(self, target: str) -> None:
        async with self._on_the_page(f"click {self._short(target)}"):
            await (await locating.locate(self._tab, target, "click")).click()

    async def fill(self, target: str, text: str, *, secret: bool = False) -> None:
        """A `secret` is kept out of all evidence. So is a password that is not a plain word."""
        if secret:
            self._run.sanitizer.register(text)
        async with self._on_the_page(f"fill {self._short(target)}"):
            field = await locating.locate(self._tab, target, "fill")
            hidden = await field.get_attribute("type") == "password"
            # A plain word may stand on the page by chance.
            if hidden and len(text.strip()) >= 7 and not text.isalpha():
                self._run.sanitizer.register(text)
            else:
                self._inspector.typed.append(text)
            await field.fill(text)

    async def choose(self, target: str, option: str | int) -> None:
        """Pick from a list or a group of radio buttons, by label or by position from 1."""
        async with self._on_the_page(f"choose {option!r} in {self._short(target)}"):
            await locating.choose(self._tab, target, option)

    async def ask(
        self, message: str, *, answer: str | ModelReply | None = None, oversized: bool = False
    ) -> Reply:
        """Send a message and wait for the whole reply.

        The fake model gives `answer`, which the page must then show. An `oversized` message may be
        refused with a notice.
        """
        async with self._on_the_page(f"ask {self._short(message)}"):
            self._inspector.typed.append(message)
            reply = ModelReply(text=answer) if isinstance(answer, str) else answer
            optional = oversized or may_be_filtered(message)
            with scripted(
                self.model,
                message,
                reply,
                optional=optional,
                stretch=self._tab.stretch,
                form=self._form,
            ) as script:
                seen = await self._chat.ask(message, script, oversized=oversized)
            if "self.qaProbe" in seen.question:
                self.record.judged.update([CheckId.SCRIPT, CheckId.HANDLER])
        return seen

    async def stop(self, message: str, *, answer: str | ModelReply | None = None) -> Reply:
        """Send a message, and press stop once its reply has begun."""
        async with self._on_the_page("stop a reply"):
            self._inspector.typed.append(message)
            reply = ModelReply(text=answer, drip=0.1) if isinstance(answer, str) else answer
            with scripted(self.model, message, reply, stretch=self._tab.stretch) as script:
                seen = await self._chat.interrupt(message, script)
        return seen

    async def act(self, name: str) -> None:
        """Do one of the monkey's actions, and judge the page and the prompt by all so far."""
        if name not in ACTIONS:
            raise UsageError(f"there is no action {name!r}; there are {', '.join(ACTIONS)}")
        async with self._on_the_page(name):
            if self._session is None:
                await find_input(self._tab)
                upstream = Upstream(self.model if self.settings.uses_model else None)
                self._session = Session(self._tab, self._chat, upstream, CheckId.ACTIONS)
            # From here on things are made to fail, and a page may well complain of that.
            self.record.ignored = TRAFFIC_CHECKS if name != "ask" else self.record.ignored
            try:
                await perform(self._session, name)
            except Skip:
                self.record.steps[-1].status = "skip"

    async def texts(self, target: str) -> list[str]:
        """The text of each visible match, as it is now."""
        await self._arrive()
        return await locating.texts(self._tab, target)

    async def shows(self, text: str, *, within: str | None = None) -> bool:
        """Whether the page shows this text now. Runs of white space count as one space."""
        await self._arrive()
        whole = await self.texts(within) if within else [(await self._tab.look()).text]
        return " ".join(text.split()) in " ".join(" ".join(whole).split())

    async def wait_until(
        self, test: Callable[[], Awaitable[object]], what: str, *, timeout: float | None = None
    ) -> None:
        """Fail with `what` unless the test comes true in time."""
        async with self.step("wait"):
            if not await self._comes_true(test, timeout or self.settings.step_timeout):
                self.fail(what)

    async def wait_until_idle(self) -> None:
        """Wait until the page writes nothing to the app and shows no busy sign."""
        async with self._on_the_page("wait for the page"):
            limit = self.settings.reply_timeout
            if not await self._tab.keep_trying(self._tab.idle, limit):
                raise self.record.abort(CheckId.STUCK, f"the page is still busy after {limit:g} s")

    async def expect_text(
        self, text: str, *, within: str | None = None, absent: bool = False
    ) -> None:
        """Wait until the page shows this text, or no longer does."""

        async def so() -> bool:
            return await self.shows(text, within=within) != absent

        async with self._on_the_page(f"expect {'no ' * absent}{self._short(text)}"):
            verb = "still shows" if absent else "does not show"
            await self.wait_until(so, f"{within or 'the page'} {verb} {text!r}")

    async def api(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        status: int | Collection[int] = (),
    ) -> ApiAnswer:
        """Call the app from the page, with its cookies. With `status`, no other will do."""
        statuses = [status] if isinstance(status, int) else status
        init: dict[str, Any] = {"method": method.upper(), "headers": dict(headers or {})}
        if json is not None:
            init["body"] = jsonlib.dumps(json)
            init["headers"].setdefault("content-type", "application/json")
        async with self._on_the_page(f"{method.upper()} {path}"):
            # The fetch gives up a little before the page would count as frozen.
            call = [url := self._inside(path), init, 0.9 * self.settings.step_timeout * 1000]
            with self._tab.traffic.excusing(statuses):
                answer = ApiAnswer(*await self._tab.answered(self.page.evaluate(FETCH, call)))
            if statuses and answer.status not in statuses:
                wanted = " or ".join(map(str, statuses))
                what = f"{method} {path} answered {answer.status}, not {wanted}"
                sent = evidence.request(init["method"], url, init["headers"], init.get("body"))
                raise self.record.abort(CheckId.STEPS, what, answer.text, sent)
        return answer

    async def compare(self, target: str, path: str, field: str) -> None:
        """The target must show the value at `field` of a GET. A list needs one match per item."""
        value: Any = None
        shown: list[str] = []

        async def same() -> bool:
            nonlocal value, shown
            value = (await self.api("GET", path, status=200)).get(field)
            if value is None:
                self.fail(f"GET {path} has no field {field!r}")
            if isinstance(value, dict):
                raise UsageError(f"{field!r} of {path} is an object; compare one of its fields")
            shown = await self.texts(target)
            if isinstance(value, list):
                return len(shown) == len(value) and all(map(holds, shown, value))
            return holds("\n".join(shown), value)

        async with self._on_the_page(f"compare {self._short(target)} with {path}"):
            agreed = await self._comes_true(same, self._catch_up)
            what = f"{target} does not show {field} of {path}"
            self.check_matches_api(
                agreed, what, quote=f"the page has {shown}, the API has {value!r}"
            )

    async def repeat(
        self,
        action: Callable[[], Awaitable[object]],
        *,
        until: Callable[[], Awaitable[object]],
        at_most: int,
    ) -> int:
        """Do the action until the state is reached, and say how often it took."""
        async with self.step("repeat"):
            for done in range(at_most):
                if await until():
                    return done
                await action()
                await self.wait_until_idle()
            if not await self._comes_true(until, self._catch_up):
                self.fail(f"the state was not reached in {at_most} rounds")
        return at_most

    async def save_state(self, path: Path | str) -> None:
        """Save cookies and storage for `browser_state`. The file lets its reader log in."""
        async with self._on_the_page("save the browser's state"):
            state = await state_of(self._tab)
            file = Path(path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)
            file.chmod(0o600)  # it may have been there before
            file.write_text(jsonlib.dumps(state), "utf-8")

    def _short(self, text: str) -> str:
        """For a step's name. A `Visit` takes steps while its sanitizer is not the current one."""
        line = self._run.sanitizer.redact_message(text).strip().partition("\n")[0]
        return repr(excerpt(line, 40))

    async def _arrive(self) -> None:
        """A journey that opens nothing starts at the app's URL."""
        if not self._has_opened and self.page.url == "about:blank":
            await self.open()

    @contextlib.asynccontextmanager
    async def _on_the_page(self, name: str) -> AsyncIterator[None]:
        await self._arrive()
        async with self.step(name):
            yield

    async def _comes_true(self, test: Callable[[], Awaitable[object]], timeout: float) -> bool:
        async def attempt() -> bool | None:
            return bool(await test()) or None

        return bool(await self._tab.keep_trying(attempt, timeout))

    def _inside(self, path: str) -> str:
        url = urljoin(self.url, path)
        app, page = urlsplit(url), urlsplit(self.page.url)
        if {app.hostname, page.hostname} == {*LOCAL_NAMES} and app.port == page.port:
            url = app._replace(netloc=page.netloc).geturl()  # where its cookies are
        if not url.startswith("http") or not self._tab.proxy.allows(url):
            raise GuardError(f"{url} is outside the app; allowed_origins in the policy lets it in")
        return url

    async def _navigate(self, go: Callable[[], Awaitable[object]]) -> None:
        self._has_opened = True
        await self._tab.navigate(go)

    # Old names
    agree = check_matches_api
    wait_until_calm = wait_until_idle


Journey = Callable[[Student], Awaitable[object]]
