"""Sets up what a student needs: the browser, the app and the fake model behind it."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urljoin

from playwright.async_api import Browser

from qarig.core import (
    CannotRunError,
    Child,
    GuardError,
    Run,
    check_app_url,
    load_target,
    path_inside,
    start_app,
)
from qarig.core.processes.ports import is_listening
from qarig.core.reports.folders import new_run_folder
from qarig.model_fake import FakeModel
from qarig.student_loop.browser.chromium import chromium
from qarig.student_loop.browser.proxy import BrowserProxy, address_of
from qarig.student_loop.browser.storage import for_started_app, read_state
from qarig.student_loop.browser.tab import Tab, open_tab
from qarig.student_loop.chat.conversation import Conversation
from qarig.student_loop.drivers.presets import PRESETS
from qarig.student_loop.harness.app_logs import logged_error
from qarig.student_loop.journeys.student import Student
from qarig.student_loop.record import Record
from qarig.student_loop.settings import LoopPolicy, LoopSettings
from qarig.wire_log import Recorder

_DATA = {"APP_DATA_DIR": ".", "PROGRESS_DB_PATH": "progress.db"}


@dataclass(frozen=True)
class RunningApp:
    """An app that answers."""

    url: str
    origins: tuple[str, ...] = ()
    """Those of the processes that were started beside it, and of the fake model."""
    model: FakeModel | None = None
    logs: Mapping[Path, Child] = field(default_factory=dict)
    """Each started process, by its log's path inside the run's folder."""


class BrowserUser(NamedTuple):
    """A student, and what lies beneath their steps."""

    student: Student
    tab: Tab
    chat: Conversation


def is_built_in(settings: LoopSettings) -> bool:
    return settings.url is None and settings.start is None


def _with_data(settings: LoopSettings, run: Run) -> tuple[LoopSettings, dict[str, str]]:
    """A fresh folder for the app's data, and no way to point the app at any other."""
    folder = new_run_folder(run.folder / "data", "app")
    own = {name: settings.env[name] for name in _DATA if name in settings.env}
    variables = {}
    for name, given in (_DATA | settings.data | own).items():
        path = re.sub(r"^\{APP_DATA_DIR\}", ".", given)
        try:
            inside = path_inside(folder, Path(path).expanduser())
        except GuardError:
            raise GuardError(f"{name} = {given!r} leads outside the run's data folder") from None
        (inside.parent if inside.suffix else inside).mkdir(parents=True, exist_ok=True)
        variables[name] = str(inside)
    env = {name: value for name, value in settings.env.items() if name not in own}
    return settings.model_copy(update={"env": env}), variables


def _awaiting_the_page(settings: LoopSettings) -> LoopSettings:
    """A process is waited for only if it says how, but the page's must be there to be opened."""
    processes = tuple(
        process.model_copy(update={"ready": process.ready or "/"})
        if process.name == settings.page_from
        else process
        for process in settings.processes
    )
    return settings.model_copy(update={"processes": processes})


async def _require_listener(url: str) -> None:
    address = address_of(url)
    assert address
    if not await is_listening(address[1], host=address[0]):
        raise CannotRunError(f"nothing answers at {url}. Start the app, or let --start do it")


class BrowserEnvironment:
    def __init__(self, settings: LoopSettings, run: Run) -> None:
        self.run, self.settings = run, settings
        self.records: list[Record] = []
        self._models: list[FakeModel] = []
        self._origins = run.policy.section("loop", LoopPolicy).allowed_origins
        self.state = settings.browser_state and read_state(settings.browser_state, run.sanitizer)
        self._logged_error = False
        self._fake: FakeModel | None = None
        self._browser: asyncio.Future[Browser] | None = None
        if settings.url is not None:
            check_app_url(settings.url, run.policy)
        elif is_built_in(settings):
            self.settings = settings.model_copy(update={"start": load_target("loop")()})

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator[Self]:
        """With the browser, and the fake model if there is an app to start."""
        async with contextlib.AsyncExitStack() as stack:
            if self.settings.start:
                fake = FakeModel(allowed_tools=[], answer_tools=True, tls=self.settings.fake_tls)
                self._fake = await stack.enter_async_context(fake)
            self._browser = await stack.enter_async_context(chromium(headed=self.settings.headed))
            yield self

    async def browser(self) -> Browser:
        assert self._browser
        return await asyncio.shield(self._browser)

    @property
    def unused_model(self) -> FakeModel | None:
        """The fake model of a started app, if no app has sent its model a request."""
        used = any(model.journal for model in self._models)
        return None if used else next(iter(self._models), None)

    def separate(self, settings: LoopSettings, run: Run) -> "BrowserEnvironment":
        """An environment in the same browser, whose records are no part of the verdict."""
        environment = BrowserEnvironment(settings, run)
        environment._browser = self._browser
        return environment

    @contextlib.asynccontextmanager
    async def app(self) -> AsyncIterator[RunningApp]:
        """The app at the URL, or a new one with fresh data and a model of its own."""
        if self._fake is None:
            assert self.settings.url
            await _require_listener(url := self.settings.url.strip())
            yield RunningApp(url)
            return
        self._models.append(model := self._fake.session())
        settings, data = _with_data(self.settings, self.run)
        logs = new_run_folder(self.run.folder / "logs", "app")
        async with start_app(_awaiting_the_page(settings), model.env() | data, logs=logs) as app:
            page = app.beside[settings.page_from] if settings.page_from else app
            origins = (app.url, model.url, *(process.url for process in app.beside.values()))
            url = check_app_url(urljoin(page.url, settings.path), self.run.policy)
            started, folder = {"app": app, **app.beside}, logs.relative_to(self.run.folder)
            outputs = {folder / f"{name}.log": each.child for name, each in started.items()}
            yield RunningApp(url, origins, model, outputs)

    @contextlib.asynccontextmanager
    async def user(
        self, app: RunningApp, record: Record, *, relay: bool = False, strict: bool = False
    ) -> AsyncIterator[BrowserUser]:
        """A student in a browser context of their own."""
        run, settings = self.run, self.settings
        self.records.append(record)
        proxy = BrowserProxy([app.url, *app.origins, *self._origins], relay=relay)
        state = self.state
        if state and app.model:
            state = for_started_app(state, app.url, app.model, proxy)
        trace = run.folder / f"unsanitized-trace-{record.name}.zip" if settings.trace else None
        if trace:
            run.notice("a trace is not sanitized: it holds typed passwords and cookies")
        try:
            async with (
                proxy,
                open_tab(
                    await self.browser(),
                    proxy,
                    record,
                    settings,
                    run.policy,
                    PRESETS,
                    state=state,
                    trace=trace,
                ) as tab,
            ):
                chat = Conversation(tab)
                yield BrowserUser(
                    Student(tab, chat, run, app.url, app.model, strict=strict), tab, chat
                )
        finally:
            _save_conversation(record, run)
            # Once: later visits mostly meet the same error, in other words or another log.
            if not self._logged_error and (note := logged_error(record, app.logs)):
                self._logged_error = True
                run.notice(note)


def _save_conversation(record: Record, run: Run) -> None:
    """As a wire log, which `qa wire` reads."""
    if not record.replies:
        return
    folder = new_run_folder(run.folder / "conversations", record.name)
    with Recorder.open(folder) as recorder:
        for reply in record.replies:
            question = run.sanitizer.redact(reply.question)
            recorder.append_message("user", question, origin={"kind": "user"})
            if reply.text:
                origin = {"kind": "page", "untrusted": True}
                recorder.append_message(
                    "assistant", run.sanitizer.redact(reply.text), origin=origin
                )
