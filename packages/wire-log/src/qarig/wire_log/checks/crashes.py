"""What is left after crashes, full disks and a second writer, with real files and processes."""

import json
from contextlib import suppress

from qarig.core import Checks, Finding, Skip, WaitTimeoutError, wait_for
from qarig.wire_log.drivers.base import StoreFailedError, numbered
from qarig.wire_log.harness import child
from qarig.wire_log.harness.harness import (
    StoreHarness,
    expect_records,
)

checks = Checks[StoreHarness](timeout=None)


def _line(number: int) -> bytes:
    return json.dumps(numbered(number)[0]).encode() + b"\n"


def _require_whole_lines(data: bytes, when: str) -> None:
    *lines, rest = data.split(b"\n")
    for number, line in enumerate(lines, 1):
        with suppress(ValueError):
            if isinstance(json.loads(line.decode()), dict):
                continue
        raise Finding(f"{when}, line {number} is not one JSON object", line=line)
    if rest:
        raise Finding(f"{when}, the file ends in a line without LF", line=rest)


@checks.must("file.format")
async def file_format(harness: StoreHarness) -> None:
    """Other tools cannot read the log unless each record is one line of JSON, ended by LF."""
    await harness.start_in_file()
    await harness.save(numbered(1))
    data = harness.file.read_bytes()
    _require_whole_lines(data, "after two flushes")
    expect_records(list(map(json.loads, data.splitlines())), numbered(0, 1), "in the file")


@checks.must("file.torn-tail")
async def torn_tail(harness: StoreHarness) -> None:
    """One crash costs the history, or the next record, unless a torn last line is stepped over."""
    await harness.start_in_file()
    harness.file.write_bytes(_line(0) + _line(1)[:-12])
    await harness.expect(numbered(0), "with a torn last line")
    await harness.save(numbered(2))
    await harness.expect(numbered(0, 2), "after an append behind a torn line")
    _require_whole_lines(harness.file.read_bytes().splitlines(True)[-1], "behind a torn line")


@checks.should("file.damage")
async def damage(harness: StoreHarness) -> None:
    """A power cut costs all later records unless reading goes on past a run of NUL bytes."""
    await harness.start_in_file()
    harness.file.write_bytes(_line(0) + bytes(4096) + b"\n" + _line(1))
    await harness.expect(numbered(0, 1), "with NUL bytes between two records")


@checks.must("flush.survives-kill")
async def survives_kill(harness: StoreHarness) -> None:
    """A killed agent forgets what it confirmed, or cannot resume, unless flushed records stay."""
    await harness.start_on_disk()
    async with harness.start("flush_and_wait") as process:
        await harness.answer_of(process)
        process.kill()
    await harness.save(numbered(3))
    await harness.expect(numbered(0, 1, 2, 3), "after a flush, SIGKILL and a new writer")


@checks.must("flush.syncs")
async def syncs(harness: StoreHarness) -> None:
    """A power cut loses confirmed records unless `flush` waits for an fsync of what it wrote."""
    await harness.start_in_file()
    seen = await harness.run("watch_syncs")
    if not seen["opened"]:
        raise Skip("the store opens its file outside Python, where fsync cannot be seen")
    if not seen["synchronous"] and seen["synced"] < seen["size"]:
        raise Finding(f"flush returned with {seen['synced']} of {seen['size']} bytes synced")


@checks.should("flush.shares-sync")
async def shares_sync(harness: StoreHarness) -> None:
    """Parallel writers queue for the disk unless concurrent flushes share an fsync."""
    await harness.start_in_file()
    if not (count := (await harness.run("count_syncs"))["syncs"]):
        raise Skip("the store calls no fsync that Python can see")
    if count > child.FLUSHES * 0.6:
        raise Finding(f"{child.FLUSHES} flushes by {child.WRITERS} writers took {count} fsyncs")


@checks.must("flush.disk-full")
async def disk_full(harness: StoreHarness) -> None:
    """A full disk loses records unseen unless the failure is raised, leaves no partial line, and
    the records are stored, once, when there is room again."""
    await harness.start_in_file()
    seen = await harness.run("fill_disk")
    if not seen["raised"]:
        raise Finding("flush returned although the disk took only a part of the record")
    _require_whole_lines(seen["left"].encode(), "after a failed write")
    wanted = [*numbered(0), *numbered(1, size=child.LARGE), *numbered(2)]
    await harness.expect(wanted, "after a failed write and a retry")


@checks.must("process.second-writer")
async def second_writer(harness: StoreHarness) -> None:
    """Two windows on one session corrupt it unless the second is refused or takes turns."""
    await harness.start_on_disk()
    mine = numbered(*range(1, 41), size=child.LARGE)
    confirmed = numbered(0) + mine[:1]
    async with harness.open() as store:
        await store.save(mine[:1])
        async with harness.start("compete") as second:
            await harness.wait_for_output(second, child.READY)
            for record in mine[1:]:
                if record is mine[-1]:
                    # A second writer that waits for our lock gives no answer until we close.
                    with suppress(WaitTimeoutError):
                        await wait_for(
                            lambda: child.ANSWER in second.output, timeout=harness.timeout / 10
                        )
                with suppress(StoreFailedError):
                    await store.save([record])
                    confirmed.append(record)
            await store.close()
            confirmed += numbered(*(await harness.answer_of(second))["saved"], size=child.LARGE)
    async with harness.open() as store:
        found = [record for record in await store.read() if record in confirmed]
    found.sort(key=lambda record: record["n"] >= child.SECOND_WRITER)
    expect_records(found, confirmed, "counting what two processes had confirmed")
    if harness.file.is_file():
        _require_whole_lines(harness.file.read_bytes(), "after two processes wrote")


@checks.should("memory.pending")
async def pending_memory(harness: StoreHarness) -> None:
    """An agent that rarely flushes runs out of memory unless pending records are bounded."""
    await harness.start_on_disk()
    if (peak := (await harness.run("append_much"))["peak"]) > child.MUCH * 0.75:
        raise Finding(f"appending {child.MUCH >> 20} MiB held {peak >> 20} MiB in memory")


@checks.should("memory.streaming-read")
async def streaming_read(harness: StoreHarness) -> None:
    """A long session cannot be resumed unless `read` streams."""
    await harness.start_on_disk()
    seen = await harness.run("read_much")
    if seen["peak"] > child.MUCH * 0.75:
        raise Finding(f"reading {child.MUCH >> 20} MiB held {seen['peak'] >> 20} MiB in memory")
    if seen["records"] < (stored := child.MUCH // child.LARGE):
        raise Finding(f"of a log of over {stored} records, `read` gave {seen['records']}")
