import asyncio
import contextlib

import pytest

from qarig.core import (
    ConditionBrokenError,
    WaitTimeoutError,
    stays_true,
    stays_true_sync,
    wait_for,
    wait_for_sync,
)
from qarig.core.waiting import cancel_all, finish_all


def answers(*values):
    left = list(values)

    def predicate():
        value = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(value, Exception):
            raise value
        return value

    return predicate


@pytest.fixture(params=["sync", "async"])
def wait(request):
    return (
        wait_for_sync if request.param == "sync" else lambda *a, **k: asyncio.run(wait_for(*a, **k))
    )


@pytest.mark.parametrize("value", [0, "", []])
def test_falsy_values_count(wait, value):
    assert wait(answers(None, False, value), interval=0) == value


def test_only_listed_errors_are_retried(wait):
    assert wait(answers(OSError(), 1), retry_on=OSError, interval=0) == 1
    with pytest.raises(KeyError):
        wait(answers(KeyError(), 1), retry_on=OSError)


def test_a_timeout_names_the_label_the_value_and_the_error(wait):
    with pytest.raises(WaitTimeoutError, match=r"the port .*False.*OSError: password=\[REDACTED"):
        wait(
            answers(OSError("password=abc"), False), label="the port", timeout=0.2, retry_on=OSError
        )


async def test_a_predicate_that_ignores_cancellation_cannot_outlive_the_limit():
    release = asyncio.Event()

    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await release.wait()
        await release.wait()

    with pytest.raises(WaitTimeoutError):
        await wait_for(stubborn, timeout=0.05, retry_on=Exception)
    release.set()


async def test_a_predicates_own_timeout_passes_through():
    async def times_out():
        raise TimeoutError("its own")

    with pytest.raises(TimeoutError, match=r"^its own$"):
        await wait_for(times_out)


def test_an_async_predicate_is_refused_by_the_sync_form():
    with pytest.raises(TypeError, match="async"):
        wait_for_sync(lambda: asyncio.sleep(0))


async def test_staying_true():
    await stays_true(answers(0), duration=0.02)
    stays_true_sync(answers(True), duration=0.02)
    with pytest.raises(ConditionBrokenError, match="quiet"):
        await stays_true(answers(True, None), duration=30, label="quiet")
    with pytest.raises(AssertionError):
        stays_true_sync(answers(True, False), duration=30)


async def test_an_early_error_leaves_no_work_running_and_no_result_lost():
    failed = asyncio.Event()

    async def fail():
        failed.set()
        raise KeyError

    late, early = await finish_all([wait_for(failed.is_set), fail()])
    assert (late.result(), type(early.exception())) == (True, KeyError)


async def test_cancelled_tasks_finish_their_clean_up_and_their_errors_are_dropped():
    started, cleaned = asyncio.Event(), []

    async def work():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.append(await asyncio.to_thread(int))
            raise KeyError

    task = asyncio.create_task(work())
    await started.wait()
    await cancel_all(task)
    assert cleaned == [0]
