"""The suite `wire`."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from qarig.core import Check, Observed, Run, Suite, UsageError, load_target
from qarig.wire_log.checks import crashes, interface
from qarig.wire_log.drivers.base import Factory
from qarig.wire_log.harness.harness import Store, StoreHarness
from qarig.wire_log.harness.stores import Stores
from qarig.wire_log.settings import WireSettings
from qarig.wire_log.store.append_log import AppendLog
from qarig.wire_log.store.async_log import AsyncAppendLog
from qarig.wire_log.store.memory import MemoryStorage


def _stores(given: str | Factory | None) -> list[Store]:
    if callable(given):
        return [Store("the store", given)]
    if given:
        if not callable(factory := load_target("wire", given)):
            raise UsageError(f"{given} must be a class or function that takes a folder")
        return [Store(given, factory)]
    storages: dict[Path, MemoryStorage] = {}
    return [
        Store("files", AppendLog),
        Store("async files", AsyncAppendLog),
        Store("memory", lambda root: AppendLog(storages.setdefault(root, MemoryStorage()))),
    ]


class WireSuite(Suite[WireSettings, StoreHarness]):
    """Run an append store through the contract: yours, or else the built-in ones."""

    name = "wire"
    command = "wire contract"
    settings = WireSettings
    main_job = "store a record and give it back"
    open_timeout = None
    target_keys = ("store",)
    variables = ("QA_UPDATE_GOLDEN",)

    def checks(self, settings: WireSettings) -> Sequence[Check[StoreHarness]]:
        return [*interface.checks, *crashes.checks]

    def describe(self, settings: WireSettings) -> str:
        if settings.store is None:
            return "the built-in stores (files, async files, memory)"
        return str(getattr(settings.store, "__name__", settings.store))

    def concurrency(self, settings: WireSettings) -> int:
        return 2

    @asynccontextmanager
    async def open(self, settings: WireSettings, run: Run) -> AsyncIterator[Stores]:
        # The checks damage logs on purpose, so warnings about that would only be noise.
        logger, quiet = logging.getLogger("qarig.wire_log"), logging.NullHandler()
        logger.addHandler(quiet)
        try:
            stores = Stores(_stores(settings.store), settings.timeout, run)
            await stores.probe()
            yield stores
        finally:
            logger.removeHandler(quiet)

    async def call_check(self, opened: Stores, check: Check[StoreHarness]) -> Observed | None:
        return await opened.call(check.id, check.function)


SUITE = WireSuite()
