"""Writes and reads a report's files. Every form is made from data that is redacted."""

import json
from pathlib import Path

from qarig.core.documents.reading import read_document
from qarig.core.errors import CannotRunError, UsageError
from qarig.core.files import replace_text
from qarig.core.reports.model import Report
from qarig.core.sanitize import Sanitizer, current_sanitizer

_RESULT_TEXT = ("summary", "evidence", "doc", "target", "label", "causes", "new_causes")
_COMMANDS = ("reproduce", "curl")
_RUN_TEXT = ("target", "label", "notices", "error", "conclusions")


def _redacted(report: Report, sanitizer: Sanitizer) -> Report:
    """Redact once more: a secret may have been registered after a result was made."""
    data = report.model_dump(by_alias=True, exclude_none=True)
    tables = [(data["run"], _RUN_TEXT), *((result, _RESULT_TEXT) for result in data["results"])]
    for table, names in tables:
        for name in names:
            if table.get(name):
                table[name] = sanitizer.value(table[name], cut=False)
        for name in _COMMANDS:
            # These were redacted word by word. As a whole, a rule would take the rest of the line.
            if sanitizer.leaks(table.get(name, ""), shapes=True):
                table[name] = sanitizer.redact(table[name])
    return Report.model_validate(data)


def write_report(report: Report, folder: Path, sanitizer: Sanitizer | None = None) -> Report:
    """Write `report.json`, `junit.xml` and `report.html`, and return what was written."""
    from qarig.core.reports.html import render_html
    from qarig.core.reports.junit import render_junit

    report = _redacted(report, sanitizer or current_sanitizer()).at(folder)
    data = report.model_dump(by_alias=True, exclude_none=True)
    files = {
        "report.json": json.dumps(data, indent=1, ensure_ascii=False) + "\n",
        "junit.xml": render_junit(report),
        "report.html": render_html(report),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            # In JSON, `backslashreplace` writes a lone surrogate as the escape that means it.
            replace_text(folder / name, text, errors="backslashreplace")
    except OSError as error:
        raise CannotRunError(f"cannot write the report to {folder}: {error.strerror}") from None
    return report


def read_report(path: Path | str) -> Report:
    """Read `report.json`, or the one in a run's folder."""
    path = Path(path)
    document = read_document(path / "report.json" if path.is_dir() else path)
    schema = document.data.get("schema") if isinstance(document.data, dict) else None
    if schema != "qarig.report/1":
        raise UsageError(f"{document.path}: its schema is {schema!r}, not 'qarig.report/1'")
    return document.parse(Report).at(document.path.parent)
