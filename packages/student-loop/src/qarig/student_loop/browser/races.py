"""Provokes the races of a page load, by letting one request come after all the others."""

import asyncio
import contextlib
import re
import time
from itertools import islice

from playwright.async_api import Error, Route

from qarig.student_loop.browser.tab import Tab
from qarig.student_loop.browser.traffic import route

_MOST_ROUTES = 8
STILL = 0.06
"""Seconds without a change, after which a page that awaits nothing is done."""
_STILL_IN_DOUBT = 0.5
"""The same for a page that has a timer set, or a socket on which more may come."""
_LIMIT = 2.0


def routes_of_the_load(tab: Tab) -> list[str]:
    """The calls that the page has made since it was last loaded."""
    routes: dict[str, None] = {}
    for request in reversed(tab.traffic.calls):
        if request.resource_type == "document":
            break
        routes[route(request)] = None
    return list(islice(reversed(routes), _MOST_ROUTES))


async def reload_with_late(tab: Tab, late: str) -> None:
    """Hold each request to that route until the page has done all that it can without it."""
    held: list[Route] = []
    released = asyncio.Event()

    async def delay(call: Route) -> None:
        if call.request.resource_type != "document" and route(call.request) == late:
            held.append(call)
            await released.wait()
        with contextlib.suppress(Error):
            await call.fallback()

    # The driver passes on by itself what does not match, which is much quicker.
    urls = re.compile("[^/]*".join(map(re.escape, late.partition(" ")[2].split("*"))))
    await tab.page.route(urls, delay)
    try:
        await tab.reload()
        await tab.until(lambda _: held, _LIMIT * tab.stretch)
        await _until_still(tab, len(held))
        released.set()
        await _until_still(tab, 0)
    finally:
        released.set()
        with contextlib.suppress(Error):
            await tab.page.unroute(urls, delay)


async def _until_still(tab: Tab, held: int) -> None:
    traffic, text = tab.traffic, ""
    seen: object = None
    changed = quiet = time.monotonic()

    async def is_still() -> bool | None:
        nonlocal text, seen, changed, quiet
        asked = time.monotonic()
        snapshot = await tab.look()
        waits = len(traffic.unanswered) > held
        if snapshot.text != text or waits:
            changed, text = time.monotonic(), snapshot.text
        in_doubt = waits or snapshot.timers > 0 or traffic.has_sockets
        # A timer or a request that has just ended may have started work that shows no sign yet.
        if (state := (text, in_doubt, list(traffic.calls))) != seen:
            quiet, seen = time.monotonic(), state
        if not in_doubt and asked - quiet > STILL * tab.stretch:
            return True
        return asked - changed > _STILL_IN_DOUBT * tab.stretch or None

    await tab.keep_trying(is_still, _LIMIT * tab.stretch)
