import io
import os
import subprocess
import sys

import pytest
from PIL import Image

from qarig.core import Report, Result
from qarig.core.reports.files import write_report
from qarig.core.reports.model import RunInfo
from qarig.student_loop.browser.chromium import chromium

MARKUP = '"><img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
async def page(tmp_path):
    Image.new("RGB", (40, 30), "teal").save(shot := io.BytesIO(), "PNG")
    (tmp_path / "shot.png").write_bytes(shot.getvalue())
    (folder := tmp_path / "run").mkdir()
    (folder / "shot.png").write_bytes(shot.getvalue())
    steps = [
        {"name": MARKUP, "status": MARKUP, "screenshot": f} for f in ("shot.png", "../shot.png")
    ]
    evidence = {
        MARKUP: MARKUP + "x" * 300,
        "stream": {"events": ["before", MARKUP, "after"], "marked": 1},
        "request": {"method": "POST", "url": MARKUP, "headers": {MARKUP: MARKUP}, "body": [MARKUP]},
        "steps": [*steps, "[cut 3 items]"],
        "timeline": [{"lane": f"replica {n % 2}", "at_ms": n, "text": MARKUP} for n in (4, 0, 1)],
        "coverage": {
            MARKUP: {"phone": {"status": "observed"}, "x": {"status": "excluded", "reason": MARKUP}}
        },
    }
    results = [
        Result(id=f"check.n{n}", level="must", outcome="pass", doc="Breaks.") for n in range(4996)
    ]
    results += [
        Result(id=id, level="must", outcome=outcome, summary=summary, blocked=blocked)
        for id, outcome, summary, blocked in (
            ("other.same", "warn", MARKUP, None),
            ("other.again", "warn", MARKUP, None),
            ("other.busy", "inconclusive", "it was busy", True),
        )
    ]
    results += [
        Result(
            id="check.bad",
            level="must",
            outcome="fail",
            summary=MARKUP,
            evidence=evidence,
            reproduce=MARKUP,
            curl=f"curl {MARKUP}",
            doc="Why.",
        )
    ]
    run = RunInfo(id="20260101T000000Z", suite="toy", target=MARKUP, seed=1, notices=[MARKUP])
    write_report(Report(run=run, results=results), folder)
    async with chromium() as launching:
        browser = await launching
        # Without the page's own policy, so that escaping alone has to hold.
        page = await browser.new_page(offline=True, bypass_csp=True)
        page.problems = []
        page.on("pageerror", lambda error: page.problems.append(error))
        page.on("request", lambda r: r.url.endswith("report.html") or page.problems.append(r.url))
        await page.goto((folder / "report.html").as_uri())
        yield page


async def test_the_report_in_a_browser(page):
    assert await page.title() == "qa toy: failed"
    first = page.locator(".result").first
    assert "check.bad" in await first.locator("summary").first.inner_text()
    assert await first.locator("mark").inner_text() == MARKUP
    counts = [await first.locator(part).count() for part in ("img", ".lane", ".cell")]
    assert counts == [1, 2, 2]
    moment = first.locator(".timeline tbody tr").nth(1).locator("th, td")
    assert await moment.all_inner_texts() == ["1", "", MARKUP]

    assert await first.locator(".request b").inner_text() == f"POST {MARKUP}"
    assert await first.locator(".command pre").all_inner_texts() == [f"curl {MARKUP}", MARKUP]
    assert await page.locator("#passes").get_attribute("open") is None
    shown = page.locator("#findings .result > summary > code:visible")
    assert await shown.all_inner_texts() == ["check.bad", "other.same"]
    folded = await page.locator(".fold > summary > span").all_inner_texts()
    assert folded == ["The same cause in 1 more check", "it was busy"]
    assert await page.locator(".why").all_text_contents() == ["Why it matters. Why."]

    await page.keyboard.press("/")
    await page.keyboard.type("n4995")
    assert await page.locator("output").inner_text() == "1 of 5000 shown"
    for key in ("Tab", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    assert await page.locator(".result[open]:visible").count() == 1
    await page.get_by_role("searchbox").fill("")
    await page.locator("[value=pass]").uncheck()
    assert await page.locator("output").inner_text() == "4 of 5000 shown"

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light
    await page.set_viewport_size({"width": 390, "height": 844})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.problems == []


RENDER = f"""
import resource, sys
from qarig.core.reports.html import render_html
from qarig.core.reports.model import Report, RunInfo

if "full disk" in sys.argv:
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
run = RunInfo(id="20260101T000000Z", suite="toy", target={MARKUP!r}, seed=1)
print(render_html(Report(run=run, results=[])))
"""


def test_the_report_is_the_same_whatever_state_the_cache_is_in(tmp_path):
    def render(*state, cache=tmp_path):
        env = os.environ | {"XDG_CACHE_HOME": str(cache)}
        command = [sys.executable, "-B", "-c", RENDER, *state]
        return subprocess.check_output(command, env=env, text=True, timeout=60)

    uncached = render(cache=os.devnull)
    assert "&lt;img src=x" in uncached
    assert render("full disk") == uncached
    assert not list(tmp_path.glob("qarig/templates/*"))

    assert render() == uncached
    (entry,) = tmp_path.glob("qarig/templates/*")
    written = entry.stat()
    assert render() == uncached
    assert entry.stat().st_ino == written.st_ino

    os.truncate(entry, 20)
    assert render() == uncached
    assert entry.stat().st_size > 20
