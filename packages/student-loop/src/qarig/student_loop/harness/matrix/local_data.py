"""Ages or breaks what the app keeps in the browser."""

import json
import re
from collections.abc import Callable

from qarig.student_loop.harness.launch import BrowserUser
from qarig.student_loop.harness.matrix.coverage import Mark
from qarig.student_loop.journeys.explore import ask_question
from qarig.student_loop.journeys.questions import SHORT, tagged

_READ = """() => ["localStorage", "sessionStorage"].flatMap(
  (area) => Object.entries(window[area]).map(([key, value]) => [area, key, value]))"""
_NOTICED = """() => [...__qarig.spoiled].filter(
  ([key, [area, value]]) => __qarig.read.has(key) || window[area][key] !== value).length"""
_AGED = (
    (re.compile(r"\b1\d{12}\b"), "1000000000000"),
    (re.compile(r"\b20\d\d(?=-\d\d-\d\d)"), "2001"),
    (re.compile(r"(?i)(?<![0-9a-z])(?=[0-9]*[a-f])[0-9a-f]{8}"), "0badcafe"),
    (re.compile(r'(?i)(?<="version":)\s*\d+'), "0"),
)


def aged(value: str) -> str:
    """Of the same shape, but with old dates and with ids that no server knows."""
    for pattern, old in _AGED:
        value = pattern.sub(old, value)
    return value


def broken(value: str) -> str:
    return '{"cut short": [' + value[: len(value) // 2]


async def corrupt(user: BrowserUser, how: Callable[[str], str]) -> Mark:
    student, page = user.student, user.student.page
    if not (stored := await page.evaluate(_READ)):
        await ask_question(student, tagged(SHORT), title="so that the app stores something")
        stored = await page.evaluate(_READ)
    if not (
        order := [(area, key, how(value)) for area, key, value in stored if how(value) != value]
    ):
        kept = "nothing that can go stale" if stored else "nothing"
        return Mark("excluded", f"the app keeps {kept} in the browser's storage")
    async with student.step(f"reload with {how.__name__} local data"):
        await page.evaluate(
            "order => sessionStorage.setItem('qarig:spoil', order)", json.dumps(order)
        )
        # A server may well refuse an id that it does not know.
        with user.tab.traffic.excusing((400, 401, 403, 404, 409, 410, 422), fault=True):
            await student.reload()
            await student.find_chat()
        noticed = await page.evaluate(_NOTICED)
    if not noticed:
        return Mark("excluded", "the app does not read its storage when it loads")
    return Mark("observed", f"the app read {noticed} {how.__name__} values")
