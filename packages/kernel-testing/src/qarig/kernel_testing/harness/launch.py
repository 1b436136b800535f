"""Starts the stores, the fakes and the replicas, and ends them after."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

import httpx

from qarig.core import (
    CannotRunError,
    Document,
    Postgres,
    Run,
    Sanitizer,
    Section,
    UsageError,
    check_app_url,
    load_driver,
    load_target,
    throwaway_postgres,
    throwaway_redis,
)
from qarig.kernel_testing.drivers.base import Driver, DriverContext, Promises, Store
from qarig.kernel_testing.drivers.chat_routes import ChatOptions
from qarig.kernel_testing.drivers.probing import find_driver
from qarig.kernel_testing.harness.cluster import Cluster
from qarig.kernel_testing.harness.harness import KernelHarness
from qarig.kernel_testing.harness.tool_counter import ToolCallCounter
from qarig.kernel_testing.harness.warmup import warm_up
from qarig.kernel_testing.kit.chat_platform import fake_chat_platform
from qarig.kernel_testing.kit.client import StepError, exchange
from qarig.kernel_testing.kit.serving import serve
from qarig.kernel_testing.replicas.group import Replicas, start_replicas
from qarig.kernel_testing.settings import KernelSettings
from qarig.kernel_testing.stores.connections import own_server
from qarig.kernel_testing.stores.databases import open_databases
from qarig.kernel_testing.stores.migrations import Migrations
from qarig.model_fake import FakeModel

T = TypeVar("T")
S = TypeVar("S", bound=Section)

_JOURNAL_SIZE = 10_000
"""The last check reads every prompt of the run."""


def _resolved(settings: KernelSettings) -> KernelSettings:
    """A target is a `KernelSettings`. What the user set wins over it."""
    if settings.start or settings.attach:
        return settings
    target = load_target("kernel", settings.target or "reference")
    if not isinstance(target, KernelSettings):
        raise UsageError(f"the target {settings.target} is not a KernelSettings")
    chosen = settings.model_fields_set - {"start", "attach", "target"}
    chosen -= {"driver"} if _probes(settings) else set()
    return target.model_copy(update={name: getattr(settings, name) for name in chosen})


def _probes(settings: KernelSettings) -> bool:
    return settings.driver.lower() == "auto"


def _options(kind: type[S], data: dict[str, Any]) -> S:
    document = Document(Path("the config"), "", {}, is_json=False)
    return document.parse(kind, data=data, at=["kernel", "options"])


async def _with_driver_found(settings: KernelSettings, url: str, run: Run) -> KernelSettings:
    given = settings.options
    options = _options(
        ChatOptions, {k: v for k, v in given.items() if k in ChatOptions.model_fields}
    )
    found = await find_driver(url, options, str(given.get("prefix", "/api/v1")), settings.timeout)
    run.notice(f"using the driver {found.driver}: {found.sign}")
    return settings.model_copy(
        update={"driver": found.driver, "options": {**given, **found.options}}
    )


def _wanted_stores(settings: KernelSettings) -> Sequence[Store]:
    if settings.stores is not None:
        return settings.stores
    if not _probes(settings):
        return _driver_class(settings).stores
    names_redis = "REDIS" in f"{settings.start} {settings.env}"
    return ("postgres", "redis") if names_redis else ("postgres",)


def _driver_class(settings: KernelSettings) -> type[Driver]:
    """Until the server has been probed, it is given what the reference protocol needs."""
    driver = load_driver("kernel", "reference" if _probes(settings) else settings.driver)
    if not (isinstance(driver, type) and issubclass(driver, Driver)):
        raise UsageError(f"{settings.driver} is not a subclass of qarig.kernel_testing.Driver")
    if missing := sorted(driver.__abstractmethods__):
        raise UsageError(f"the driver {settings.driver} lacks {', '.join(missing)}")
    return driver


def _promises_of(settings: KernelSettings) -> Promises:
    changes = settings.promises.model_dump(exclude_unset=True)
    return _driver_class(settings).promises.model_copy(update=changes)


async def _enter(stack: AsyncExitStack, context: AbstractContextManager[T]) -> T:
    """In a thread, which is waited for even after Ctrl-C, so that what it starts is ended."""
    entering = asyncio.ensure_future(asyncio.to_thread(context.__enter__))

    async def leave() -> None:
        await asyncio.wait([entering])
        if not entering.exception():
            await asyncio.to_thread(context.__exit__, None, None, None)

    stack.push_async_callback(leave)
    return await asyncio.shield(entering)


async def _stores(
    stack: AsyncExitStack, settings: KernelSettings, wanted: Sequence[Store], logs: Path
) -> tuple[dict[str, str], Postgres | None]:
    urls, postgres = {}, None
    if "postgres" in wanted or settings.postgres_url:
        if not (server := settings.postgres_url or own_server("postgres")):
            postgres = await _enter(stack, throwaway_postgres(log=logs / "postgres.log"))
            server = postgres.url
        migrations = Migrations.sql(*settings.migrations) if settings.migrations else None
        if settings.migrate:
            migrations = Migrations.command(settings.migrate, cwd=settings.cwd, env=settings.env)
        databases = await stack.enter_async_context(open_databases(server, migrations=migrations))
        urls["DATABASE_URL"] = (await stack.enter_async_context(databases.lease(fresh=True))).url
    if "redis" in wanted or settings.redis_url:
        if not (server := settings.redis_url or own_server("redis")):
            server = (await _enter(stack, throwaway_redis(log=logs / "redis.log"))).url
        urls["REDIS_URL"] = server
    return urls, postgres


async def _ready(driver: Driver | None, url: str) -> bool:
    try:
        return driver is None or await driver.ready(url)
    except (httpx.HTTPError, StepError):
        return False


async def _require_running(driver: Driver | None, url: str, timeout: float) -> None:
    try:
        async with exchange("GET", url, timeout=timeout):
            pass
    except httpx.HTTPError as error:
        raise CannotRunError(f"nothing answers at {url}: {error!r}. Is it running?") from None
    if not await _ready(driver, url):
        raise CannotRunError(f"the server at {url} answers, but its driver finds it not ready")


@contextlib.asynccontextmanager
async def launch(settings: KernelSettings, run: Run) -> AsyncIterator[KernelHarness]:
    started, settings = time.monotonic(), _resolved(settings)
    promises, logs = _promises_of(settings), run.folder / "logs"
    if not _probes(settings):
        _options(_driver_class(settings).Options, settings.options)  # before anything starts
    urls = [check_app_url(url, run.policy).rstrip("/") for url in settings.attach]

    async with AsyncExitStack() as stack:
        fake = stack.enter_context(
            FakeModel(
                port=settings.fake_port,
                allowed_tools=[],
                answer_tools=True,
                tls=settings.fake_tls,
                journal_size=_JOURNAL_SIZE,
            )
        )
        counter, platform, env = ToolCallCounter(), None, fake.env()
        origin = await stack.enter_async_context(serve(counter, port=settings.tool_port))
        counter.url = env["TOOL_URL"] = f"{origin}/effect"
        stores, postgres = {"DATABASE_URL": settings.database_url or ""}, None
        if not urls:
            stores, postgres = await _stores(stack, settings, _wanted_stores(settings), logs)
            if promises.channel:
                platform = await stack.enter_async_context(fake_chat_platform())
                env["CHAT_PLATFORM_URL"] = platform.url

        detector, leaks = Sanitizer(secrets=[fake.key]), list[str]()

        def new_driver(settings: KernelSettings) -> Driver:
            kind = _driver_class(settings)
            context = DriverContext(
                model_key=fake.key,
                database_url=stores.get("DATABASE_URL") or None,
                options=_options(kind.Options, settings.options),
                tool=settings.tool,
                observe=lambda text: leaks.append(text) if detector.leaks(text) else None,
                approval_tool=settings.approval_tool,
                timeout=settings.timeout,
                notice=run.notice,
            )
            return kind(context)

        driver = None if _probes(settings) else new_driver(settings)
        replicas = Replicas()
        for url in urls:
            await _require_running(driver, url, settings.timeout)
        if not urls:
            replicas = await stack.enter_async_context(
                start_replicas(
                    settings,
                    count=settings.replicas,
                    stores=stores,
                    env=env,
                    probe=lambda url: _ready(driver, url),
                    logs=logs,
                )
            )
            # Nothing of theirs is kept, so there is no reason to wait for a graceful end.
            stack.push_async_callback(lambda: asyncio.gather(*(r.kill() for r in replicas)))
        urls = urls or [replica.url for replica in replicas]
        if driver is None:
            settings = await _with_driver_found(settings, urls[0], run)
            driver, promises = new_driver(settings), _promises_of(settings)
            platform = platform if promises.channel else None
        stack.push_async_callback(driver.aclose)
        cluster = Cluster(urls, replicas, postgres, run.notice, started)
        yield await warm_up(
            KernelHarness(settings, run, driver, promises, cluster, fake, counter, platform, leaks)
        )
