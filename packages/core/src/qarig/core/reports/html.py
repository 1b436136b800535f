"""`report.html`: one file that opens offline, and reads without its script."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import jinja2
from jinja2.bccache import Bucket

from qarig.core.cache import cache_entry
from qarig.core.reports.groups import findings_by_cause, not_judged
from qarig.core.reports.model import Report, Result
from qarig.core.reports.text import count, printable

T = TypeVar("T")

_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg"}
_IMAGE_BUDGET = 40 << 20
_SHORT = 80
_DRAWN = {"steps": list, "timeline": list, "coverage": dict, "stream": dict, "request": dict}
_MOST_OPEN = 3
"""With more causes than this, only the first starts open, so that all can be seen at a glance."""
_FOLDED_LINES = 12


def _tables(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)]


def _moments(timeline: list[Any]) -> list[dict[str, Any]]:
    """In the order of time. A timeline that was cut also holds a note of the cut."""
    timed = [m for m in _tables(timeline) if isinstance(m.get("at_ms"), int | float)]
    return sorted(({**m, "lane": str(m.get("lane"))} for m in timed), key=lambda m: m["at_ms"])


def _drawn(result: Result) -> dict[str, Any]:
    """The evidence that has a picture of its own."""
    return {k: v for k, v in result.evidence.items() if isinstance(v, _DRAWN.get(k, ()))}


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _as_text(value: object) -> str:
    """JSON, on one line if it is short. Lines of text, such as a history, stay lines."""
    if isinstance(value, str):
        return value
    if len(line := _compact(value)) <= _SHORT:
        return line
    if isinstance(value, list) and all(isinstance(x, str) and "\n" not in x for x in value):
        return "\n".join(value)
    return json.dumps(value, indent=1, ensure_ascii=False)


def _is_long(value: object) -> bool:
    text = _as_text(value)
    return text.count("\n") + len(text) // (2 * _SHORT) > _FOLDED_LINES


def _by_area(
    items: Iterable[T], result_of: Callable[[T], Result]
) -> dict[tuple[str | None, str | None], dict[str, list[T]]]:
    """By suite and target, which only a merged report sets, then by the first part of the id."""
    sources: dict[tuple[str | None, str | None], dict[str, list[T]]] = {}
    for item in items:
        result = result_of(item)
        areas = sources.setdefault((result.suite, result.label or result.target), {})
        areas.setdefault(result.id.partition(".")[0], []).append(item)
    return sources


class _Images:
    """Embeds screenshots until the budget is spent. Findings are rendered, and so served, first."""

    def __init__(self, report: Report) -> None:
        self._report, self._left = report, _IMAGE_BUDGET

    def __call__(self, name: object) -> str | None:
        file = self._report.file(name) if isinstance(name, str) else None
        if not file or file.stat().st_size > self._left:
            return None
        data = file.read_bytes()
        self._left -= len(data)
        kind = next((kind for magic, kind in _IMAGE_TYPES.items() if data.startswith(magic)), None)
        return kind and f"data:{kind};base64,{base64.b64encode(data).decode()}"


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """A damaged entry or a full disk must not cost the report."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


@cache
def _template() -> jinja2.Template:
    # Jinja notices a changed template, but not a change of its own version or of these options.
    entry = cache_entry("templates", Path(__file__), jinja2.__version__)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("qarig.core.reports"),
        bytecode_cache=_CompiledTemplates(str(entry.parent), f"{entry.name}-%s") if entry else None,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(tables=_tables, moments=_moments, drawn=_drawn, as_text=_as_text)
    environment.filters.update(counted=count, is_long=_is_long, compact=_compact)
    return environment.get_template("report.html")


def render_html(report: Report) -> str:
    assets = files("qarig.core.reports") / "templates"
    script = (assets / "report.js").read_text("utf-8")
    causes = findings_by_cause(report)
    passes = [result for result in report.results if result.outcome == "pass"]
    return _template().render(
        report=report,
        causes=causes,
        findings=_by_area(causes, lambda cause: cause[0]),
        opened={id(cause[0]) for cause in (causes if len(causes) <= _MOST_OPEN else causes[:1])},
        id=id,
        known=[result for result in report.results if result.excused],
        not_judged=not_judged(report),
        passes=_by_area(passes, lambda result: result),
        image=_Images(report),
        style=(assets / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
