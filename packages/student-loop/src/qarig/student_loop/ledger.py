"""An append-only `.jsonl` of repair attempts, `qarig.ledger/1`, and the count that limits them."""

import codecs
import json
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from qarig.core import CannotRunError, GuardError, Sanitizer, UsageError, read_text
from qarig.core.running.config import Config

SCHEMA = "qarig.ledger/1"
OWN_FIELDS = ("schema", "issue_class", "attempt", "time", "class_crc")

_NAME = re.compile(r"[\w][\w .:/-]{0,99}")
_NAMED = re.compile(r'"issue_class"\s*:\s*"([^"\\]+)"')
_LARGEST = 64 << 20


def class_name(given: str) -> str:
    """`Doubled Reply`, `doubled_reply` and `doubled-reply` are one class."""
    if not _NAME.fullmatch(name := given.strip()):
        raise UsageError(
            f"{given!r} is not an issue class: use up to 100 letters, digits and dashes"
        )
    return _folded(name)


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.strip().lower())


def _crc(name: str) -> int:
    """Damage to a class's name can leave valid JSON, and would move an attempt to another class."""
    return zlib.crc32(_folded(name).encode(errors="replace"))


def _whole(line: str) -> dict[str, Any] | None:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            raise ValueError("two entries have run together")
        return table

    try:
        entry = json.loads(line, object_pairs_hook=once_each)
    except (ValueError, RecursionError):
        return None
    if not isinstance(entry, dict) or not isinstance(name := entry.get("issue_class"), str):
        return None
    return entry if entry.get("class_crc", _crc(name)) == _crc(name) else None


@dataclass(frozen=True)
class Damage:
    line: int
    classes: list[str]
    """Those that can still be read in it."""
    entries: int
    """How many it seems to have held. Those of no known class count against every class."""

    @classmethod
    def of(cls, number: int, line: str) -> Self:
        traces = max(line.count(f'"{key}":') for key in OWN_FIELDS)
        return cls(number, list(map(_folded, _NAMED.findall(line))), max(traces, 1))


@dataclass
class Contents:
    entries: list[dict[str, Any]] = field(default_factory=list)
    damage: list[Damage] = field(default_factory=list)

    def classes(self) -> list[str]:
        named = [_folded(entry["issue_class"]) for entry in self.entries]
        return list(dict.fromkeys([*named, *(name for d in self.damage for name in d.classes)]))

    def of(self, name: str) -> list[dict[str, Any]]:
        return [entry for entry in self.entries if _folded(entry["issue_class"]) == name]

    def attempts(self, name: str) -> int:
        """Never fewer than were made: a damaged line counts, and so does a gap in the numbers."""
        own = self.of(name)
        # A name that no whole line has may itself be the damaged part.
        others = {_folded(entry["issue_class"]) for entry in self.entries} - {name}
        lost = sum(d.entries - sum(named in others for named in d.classes) for d in self.damage)
        numbers = [entry["attempt"] for entry in own if isinstance(entry.get("attempt"), int)]
        return max(len(own) + lost, *numbers, 0)


@dataclass(frozen=True)
class Ledger:
    path: Path

    @classmethod
    def of_project(cls) -> Self:
        """Beside the config file, or else at the repository's root, whichever folder we are in."""
        config, here = Config.load(), Path.cwd()
        marked = (folder for folder in (here, *here.parents) if (folder / ".git").exists())
        root = config.root if config.document else next(marked, here)
        return cls(root / ".qa" / "repair-ledger.jsonl")

    def read(self) -> Contents:
        contents = Contents()
        for number, line in enumerate(self._text().split("\n"), 1):
            if entry := _whole(line):
                contents.entries.append(entry)
            elif line.strip():
                contents.damage.append(Damage.of(number, line))
        return contents

    def add(
        self, issue_class: str, fields: Mapping[str, Any], sanitizer: Sanitizer
    ) -> dict[str, Any]:
        name = class_name(issue_class)
        if sanitizer.redact(name) != name or sanitizer.redact(issue_class) != issue_class:
            raise UsageError(
                "the issue class holds a secret or a forbidden term; name it otherwise"
            )
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self.path}.lock", timeout=30):
                time = datetime.now(UTC).isoformat(timespec="seconds")
                own = (SCHEMA, name, self.read().attempts(name) + 1, time, _crc(name))
                entry: dict[str, Any] = dict(zip(OWN_FIELDS, own, strict=True))
                entry |= sanitizer.value(fields, cut=False)
                self._append(json.dumps(entry, ensure_ascii=False))
        except (OSError, Timeout) as error:
            raise CannotRunError(f"cannot write to {self.path}: {error}") from None
        return entry

    def require_room(self, issue_class: str, most: int) -> None:
        name, contents = class_name(issue_class), self.read()
        if (attempts := contents.attempts(name)) >= most:
            lines = ", ".join(str(damage.line) for damage in islice(contents.damage, 10))
            damaged = f" Damaged lines count too: {lines}." if lines else ""
            raise GuardError(
                f"{name} has had {attempts} repair attempts, and the limit is {most} "
                f"(max_repair_iterations). Stop, and hand it on: "
                f"`qa ledger show` has the history.{damaged}"
            )

    def _text(self) -> str:
        if not self.path.exists():
            return ""
        try:
            return read_text(self.path, limit=_LARGEST)
        except UsageError:
            if (
                not os.access(self.path, os.R_OK)
                or not self.path.is_file()
                or self.path.stat().st_size > _LARGEST
            ):
                raise
            # Bytes that are not text spoil their own line alone.
            return self.path.read_bytes().decode("utf-8-sig", "replace")

    def _append(self, line: str) -> None:
        with self.path.open("a+b") as file:
            file.seek(0)
            marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
            encoding = marks.get(file.read(2), "utf-8")
            # A line that was cut short must not swallow this one.
            gap = "" if self._text()[-1:] in ("", "\n") else "\n"
            file.write(f"{gap}{line}\n".encode(encoding, "backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
