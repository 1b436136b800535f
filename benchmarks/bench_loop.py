"""The whole default run on a small app, and the tutor journey against a bare Playwright script.

The script has the same clicks, reloads and screenshots.
Both start a browser and get a fresh tutor, whose start is not timed. The journey's time includes
its API probes, its checks, its wire log and its reports.
"""

import asyncio
import shlex
import sys
import time
from pathlib import Path

from playwright.async_api import async_playwright, expect
from scoreboard import alternating, finish, score

from qarig.core import AppSettings, find_program, load_target, run_suite, start_app, temp_folder
from qarig.model_fake import FakeModel
from qarig.student_loop import SUITE, LoopSettings
from qarig.student_loop.browser.chromium import ARGUMENTS
from qarig.student_loop.browser.races import STILL
from qarig.student_loop.browser.tab import DESKTOP, PHONE
from qarig.student_loop.journeys.questions import questions

LATE = ("sessions", "progress/me", "diagnostics/next", "sessions/*/snapshot", "sessions/*/events*")
STEPS = 11 + len(LATE)


async def journey(url: str, _: Path) -> None:
    report = await run_suite(SUITE, LoopSettings(url=url, journey="tutor"), keep=False)
    assert report.exit_status == 0, report.failures or report.run.error
    assert len(report.results[0].evidence["steps"]) == STEPS


async def reload_with_late(page, pattern: str) -> None:
    """The request is held for the least time that the journey waits for the page to be still."""

    async def delay(route) -> None:
        await asyncio.sleep(STILL)
        await route.fallback()

    await page.route(pattern, delay)
    async with page.expect_response(pattern):
        await page.reload()
    await page.unroute(pattern, delay)


async def default_run() -> float:
    """With the start of the app and of the browser."""
    settings = LoopSettings(start=shlex.join([sys.executable, "-m", "qarig.reference.chat"]))
    started = time.perf_counter()
    report = await run_suite(SUITE, settings, keep=False)
    assert report.exit_status == 0, report.failures or report.run.error
    return time.perf_counter() - started


async def bare(url: str, folder: Path) -> None:
    async with async_playwright() as playwright:
        program = find_program("chromium")
        browser = await playwright.chromium.launch(executable_path=program, args=ARGUMENTS)
        page, shots = await browser.new_page(viewport=DESKTOP), iter(range(STEPS))

        async def shoot(times: int = 1) -> None:
            for _ in range(times):
                path = folder / f"{next(shots)}.jpg"
                await page.screenshot(path=path, quality=70, caret="initial")

        await page.goto(url)
        await page.get_by_role("radiogroup").wait_for()
        await shoot(2)
        for number in range(1, 5):
            await page.get_by_text(f"第 {number} 题").wait_for()
            await page.get_by_role("radio").first.click()
            await page.get_by_role("button", name="提交测评").click()
        await page.get_by_role("button", name="开始导师指导").wait_for()
        await shoot()
        await page.get_by_role("button", name="开始导师指导").click()
        replies = page.locator("article.message.assistant")
        await replies.wait_for()
        await shoot()
        for count, question in enumerate(questions("concept", "debugging")[1::2], 2):
            await page.get_by_role("textbox").fill(question.message)
            await page.get_by_role("button", name="发送").click()
            await expect(replies).to_have_count(count)
            await page.get_by_role("button", name="发送").wait_for()
            await shoot()
        await shoot(2)
        await page.reload()
        await expect(replies).to_have_count(3)
        await shoot()
        for late in LATE:
            await reload_with_late(page, f"**/api/{late}")
            await expect(replies).to_have_count(3)
            await shoot()
        await page.set_viewport_size(PHONE)
        await shoot(2)
        await browser.close()


async def timed(work) -> float:
    with FakeModel() as fake, temp_folder() as folder:
        settings = AppSettings(start=load_target("loop")())
        async with start_app(settings, fake.env() | {"APP_DATA_DIR": str(folder)}) as app:
            started = time.perf_counter()
            await work(app.url, folder)
            return time.perf_counter() - started


if __name__ == "__main__":
    ours, theirs = alternating(
        lambda: asyncio.run(timed(journey)), lambda: asyncio.run(timed(bare))
    )
    detail = f"{ours:.2f} s against {theirs:.2f} s"
    score("tutor journey / bare Playwright", ours / theirs, detail, at_most=1.2)
    (whole,) = alternating(lambda: asyncio.run(default_run()), rounds=3)
    score("default run on the small chat / 60 s", whole / 60, f"{whole:.1f} s", at_most=1)
    finish()
