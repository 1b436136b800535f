"""A browser profile's cookies and storage, which let the next profile start logged in."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from playwright.async_api import StorageState

from qarig.core import Sanitizer, UsageError, read_document
from qarig.model_fake import FakeModel
from qarig.model_fake.serving.control_api import SESSIONS
from qarig.student_loop.browser.proxy import LOCAL_NAMES, BrowserProxy
from qarig.student_loop.browser.tab import Tab

_MODEL_URL = re.compile(rf"https?://127\.0\.0\.1:\d+{SESSIONS}\w+")


async def state_of(tab: Tab) -> StorageState:
    """IndexedDB only on request: Playwright empties a blob or a key in it, and dies of a cycle."""
    return await tab.page.context.storage_state(indexed_db=tab.settings.indexed_db)


def read_state(path: Path, sanitizer: Sanitizer) -> Any:
    state = read_document(path).data
    cookies = state.get("cookies", []) if isinstance(state, dict) else None
    if not isinstance(cookies, list) or not {"cookies", "origins"} & set(state):
        raise UsageError(f"{path} is not a saved browser state: it has no cookies")
    guarded = [cookie for cookie in _entries(state, "cookies") if cookie.get("httpOnly")]
    values = [str(cookie.get("value", "")) for cookie in guarded]
    sanitizer.register(*(value for value in values if len(value) >= 16))
    return state


def for_started_app(state: Any, url: str, model: FakeModel, proxy: BrowserProxy) -> Any:
    """Each start gives the app another port and another model, and storage is kept by port."""
    state, port = json.loads(_MODEL_URL.sub(model.url, json.dumps(state))), urlsplit(url).port
    local = [
        each for each in _entries(state, "origins") if _is_former(str(each.get("origin")), proxy)
    ]
    if len(local) == 1:
        state["origins"].remove(local[0])
        state["origins"] += [local[0] | {"origin": f"http://{name}:{port}"} for name in LOCAL_NAMES]
    for cookie in _entries(state, "cookies"):
        if cookie.get("domain") == "localhost":
            state["cookies"].append(cookie | {"domain": "127.0.0.1"})
    return state


def _entries(state: Any, key: str) -> list[dict[str, Any]]:
    """What has another shape is left for the browser to refuse."""
    found = state.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _is_former(origin: str, proxy: BrowserProxy) -> bool:
    """A local origin that the page may still reach, such as a login service, keeps its storage."""
    host, _, port = origin.removeprefix("http://").partition(":")
    is_local = host in LOCAL_NAMES and port.isdecimal() and int(port) < 1 << 16
    return is_local and not proxy.allows(origin)
