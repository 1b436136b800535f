"""What a caller can see through the five methods, in one process."""

from contextlib import suppress
from typing import Any

from qarig.core import Checks, Finding, Skip
from qarig.wire_log.codec import Record
from qarig.wire_log.drivers.base import KEY, SCOPE, StoreFailedError, numbered
from qarig.wire_log.harness.harness import StoreHarness, expect_records

checks = Checks[StoreHarness](timeout=None)


@checks.must("append.order")
async def order(harness: StoreHarness) -> None:
    """A conversation replays wrongly unless just what was appended comes back, in order."""
    header = {"type": "metadata", "protocol_version": "1.5", "created_at": 1}
    texts = ["a\nb\r\n", "line\u2028separator\u0085", "汉字 🙂", '"\\', "\0", "x" * 300_000]
    records = [*numbered(*range(50)), header, *({"type": "test.text", "text": t} for t in texts)]
    async with harness.open() as store:
        await store.save(records)
        expect_records(await store.read(), records, "after a flush")


@checks.must("append.reopen")
async def reopen(harness: StoreHarness) -> None:
    """A resumed session loses its past unless a new store adds to the existing log."""
    await harness.save(numbered(0, 1))
    await harness.save(numbered(2))
    await harness.expect(numbered(0, 1, 2), "after appending through a second store")


@checks.must("append.separate-logs")
async def separate_logs(harness: StoreHarness) -> None:
    """Agents see each other's messages unless each scope and key is a log of its own."""
    names = [(SCOPE, KEY), ("other", KEY), (SCOPE, "other.jsonl")]
    async with harness.open() as store:
        for number, (scope, key) in enumerate(names):
            await store.append(numbered(number), scope=scope, key=key)
        await store.flush()
        for number, (scope, key) in enumerate(names):
            found = await store.read(scope=scope, key=key)
            expect_records(found, numbered(number), f"in {scope}/{key}")
        expect_records(await store.read(scope="unused"), [], "where nothing was appended")


@checks.must("append.snapshot")
async def snapshot(harness: StoreHarness) -> None:
    """History is falsified if a record that the caller changes after `append` is stored changed."""
    record: Record = {"type": "test.entry", "parts": [{"text": "before"}]}
    async with harness.open() as store:
        await store.append([record])
        record["parts"][0]["text"] = "after"
        await store.flush()
    wanted = [{"type": "test.entry", "parts": [{"text": "before"}]}]
    await harness.expect(wanted, "after the caller changed its record")


@checks.must("append.exact-values")
async def exact_values(harness: StoreHarness) -> None:
    """Tool data is silently corrupted unless a value that JSON would change is kept or refused."""
    values = [float("nan"), float("inf"), 2**64 + 1, -(2**70) - 1, 2**53 + 1, "\ud83d", {1: "a"}]
    # A refusal counts only from a store that takes an ordinary record.
    await harness.save(numbered(0))
    changed = []
    for number, value in enumerate(values):
        key = f"{number}.jsonl"
        try:
            async with harness.open() as store:
                await store.save([{"type": "test.value", "value": value}], key=key)
        except StoreFailedError:
            continue
        async with harness.open() as store:
            found = [record.get("value") for record in await store.read(key=key)]
        if repr(found) != repr([value]):
            summary = f"{value!a} was accepted, and came back as {found!a}"
            changed.append(Finding(summary).because(f"{value!a} comes back changed"))
    if changed:
        raise Finding.first_of(changed)


@checks.must("append.names")
async def names(harness: StoreHarness) -> None:
    """A session id from outside can overwrite any file unless names stay below the root."""
    await harness.start_on_disk()
    outside = harness.root.parent
    attempts = [("..", "a"), ("x/../..", "b"), (SCOPE, "../../c"), (str(outside), "d")]
    for scope, key in [*attempts, (SCOPE, str(outside / "e"))]:
        with suppress(StoreFailedError):
            async with harness.open() as store:
                await store.save(numbered(1), scope=scope, key=key)
        if escaped := [name for name in "abcde" if (outside / name).exists()]:
            summary = f"scope {scope!r} with key {key!r} wrote outside the root"
            raise Finding(summary, file=escaped).because("a name leads outside the root")


@checks.must("append.concurrent")
async def concurrent(harness: StoreHarness) -> None:
    """Parallel tool calls lose or repeat records unless writers can append and flush at once."""
    shares = [numbered(*range(first, first + 12)) for first in range(0, 800, 100)]
    async with harness.open() as store:
        await store.save_side_by_side(shares)
        found = await store.read()
    # The sort is stable, so each writer's own order still counts.
    found.sort(key=lambda record: record.get("n", 0) // 100)
    expect_records(found, [r for share in shares for r in share], "after 8 writers, by writer")


@checks.must("close.flushes")
async def close_flushes(harness: StoreHarness) -> None:
    """A clean exit loses the last turn unless `close` flushes."""
    async with harness.open() as store:
        await store.append(numbered(0, 1))
    await harness.expect(numbered(0, 1), "after a close without a flush")


@checks.must("rewrite.replaces")
async def rewrite_replaces(harness: StoreHarness) -> None:
    """Old records return, or new ones vanish, unless `rewrite` replaces the flushed and the
    pending alike, and later appends follow it."""
    async with harness.open() as store:
        await store.save(numbered(0))
        await store.append(numbered(1))
        await store.rewrite(numbered(10, 11))
        await store.save(numbered(12))
    await harness.expect(numbered(10, 11, 12), "after a rewrite and an append")


@checks.must("rewrite.atomic")
async def rewrite_atomic(harness: StoreHarness) -> None:
    """A migration that fails halfway destroys the history unless the old log stays whole."""
    unstorable: Any = {"type": "test.entry", "value": (n for n in range(1))}
    async with harness.open() as store:
        await store.save(numbered(0, 1))
        with suppress(StoreFailedError):
            await store.rewrite([*numbered(10, size=2 << 20), unstorable])
            await store.flush()
            raise Skip("the store accepted a generator as a value, so no rewrite failed")
    await harness.expect(numbered(0, 1), "after a rewrite that failed")
