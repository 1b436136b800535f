"""What the app's API answered to a call from the page."""

import json
import re
from dataclasses import dataclass
from typing import Any

from qarig.student_loop.browser.traffic import error_code

FETCH = """async ([url, init, limit]) => {
  const answer = await fetch(url, { ...init, signal: AbortSignal.timeout(limit) });
  const stream = /event-stream/.test(answer.headers.get("content-type"));
  if (stream) answer.body.cancel();
  return [answer.status, stream ? "" : (await answer.text()).slice(0, 16 << 20)];
}"""


@dataclass(frozen=True)
class ApiAnswer:
    """What the app's API answered to `Student.api`."""

    status: int
    text: str

    @property
    def json(self) -> Any:
        """None if the body is not JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return None

    @property
    def code(self) -> str | None:
        """The error code in the body, if it has one."""
        return error_code(self.json)

    def get(self, field: str) -> Any:
        """The value at a dotted path, or None: `turns.0.id`, `turns.-1.id`, `turns.*.id`."""
        return _dig(self.json, field.split(".") if field else [])


def _dig(value: Any, path: list[str]) -> Any:
    for index, key in enumerate(path):
        if isinstance(value, list) and key == "*":
            return [_dig(item, path[index + 1 :]) for item in value]
        if isinstance(value, list) and key.removeprefix("-").isdecimal():
            value = value[int(key)] if -len(value) <= int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def holds(text: str, value: Any) -> bool:
    """Whether the text shows the value. 4 is not in 40, and 4.0 is in 4.

    An object in a list has no one way to be shown, so it is only counted.
    """
    if isinstance(value, dict | list):
        return True
    if isinstance(value, int | float) and not isinstance(value, bool):
        numbers = re.findall(r"(?:(?<!\w)-)?\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))
        return value in map(float, numbers)
    return " ".join(str(value).split()).lower() in " ".join(text.split()).lower()
