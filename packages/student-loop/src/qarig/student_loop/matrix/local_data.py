"""Ages or breaks what the app keeps in the browser, and restores the tutor's backup."""

import json
import re
import secrets
from collections.abc import Callable

from qarig.student_loop.journeys.explore import put
from qarig.student_loop.journeys.questions import SHORT, tagged
from qarig.student_loop.journeys.tutor import back_up
from qarig.student_loop.matrix.coverage import Mark
from qarig.student_loop.stage import Seat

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


async def spoil(seat: Seat, how: Callable[[str], str]) -> Mark:
    student, page = seat.student, seat.student.page
    if not (stored := await page.evaluate(_READ)):
        await put(student, tagged(SHORT), title="so that the app stores something")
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
        with seat.tab.traffic.excusing((400, 401, 403, 404, 409, 410, 422), fault=True):
            await student.reload()
            await student.find_chat()
        noticed = await page.evaluate(_NOTICED)
    if not noticed:
        return Mark("excluded", "the app does not read its storage when it loads")
    return Mark("observed", f"the app read {noticed} {how.__name__} values")


async def restore(seat: Seat) -> Mark:
    student, passphrase = seat.student, secrets.token_hex(12)

    async def messages() -> object:
        return (await student.api("GET", "/api/data/export", status=200)).get("messages")

    async with student.step("back up, go on, and restore"):
        before, backup = await messages(), await back_up(student, passphrase)
        await put(student, tagged(SHORT), title="after the backup")
        changed = await messages() != before
        path, body = f"/api/data/backups/{backup}/restore", {"passphrase": passphrase}
        if (await student.api("POST", path, json=body, status=(200, 404, 405))).status != 200:
            return Mark("excluded", "the app has no route that restores a backup")
        student.agree(
            changed and await messages() == before, "the restored export is not the saved one"
        )
        await student.reload()
        await student.find_chat()
    return Mark("observed", "a message sent after the backup was gone after the restore")
