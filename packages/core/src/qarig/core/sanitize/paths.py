"""Paths say who ran a test and where, so evidence keeps only the part that helps."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

from qarig.core.sanitize.literals import literal
from qarig.core.sanitize.rules import Rule, Span

_HIDDEN = b"[PATH]"
_BEFORE = r"(?:^|[^\w./\]~}-]|file://|\\[nrt]|\[[0-9;]*m)"
_SEGMENT = r"""[^\s/\\"'<>|:;,()\[\]{}*?`\x1b]+"""
_SLASH = r"(?:\\\\|\\|/)"
_REQUEST_LINE = re.compile(rb"(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) $")
_OWNED = re.compile(rb"(?i)(?:.*[\\/])?(?:home|users|tmp|temp|shm)[\\/]+[^\\/]+")
_NAME = re.compile(rb"(?:\\\\|\\|/)[^\\/]+$")


def _keep_name(data: bytes, start: int, end: int) -> Span | None:
    if _REQUEST_LINE.search(data[max(0, start - 8) : start]):
        return None
    path = data[max(start, end - 512) : end]
    name = _NAME.search(path)
    # The folder right under /home or /tmp is often the user's name.
    if name is None or _OWNED.fullmatch(path):
        return start, end, _HIDDEN
    return start, end - len(name[0]), _HIDDEN


def path_rules() -> tuple[Rule, ...]:
    roots = ["/home", "/Users", "/root", "/dev/shm", "(?:/private)?(?:/var)?/tmp"]
    roots += ["(?:/private)?/var/folders"]
    roots += [literal(own) for own in (str(Path.home()), tempfile.gettempdir()) if len(own) > 1]
    # In JSON, `A:\n` is a label and a line break, not a drive.
    drive = r"[A-Za-z]:(?:(?:\\\\|/)[\w$]|\\[A-Z$]|\\(?:users|tmp|temp|[ac-eg-mo-qsv-z]))"
    folder = rf"(?:{_SEGMENT}(?: {_SEGMENT}){{0,3}})"
    return (
        Rule("path", rf"{_BEFORE}((?:{'|'.join(roots)})(?:/{_SEGMENT})+)", _keep_name),
        Rule(
            "windows path",
            rf"{_BEFORE}({drive}(?:{folder}?(?:{_SLASH}{folder})*{_SLASH}{_SEGMENT}))",
            _keep_name,
        ),
    )


def root_rule(root: Path) -> Rule:
    """Paths inside the project become relative to it."""
    return Rule("project path", f"{_BEFORE}({literal(str(root))}/)", lambda _, a, b: (a, b, b"./"))


def describe_path(path: Path, root: Path) -> dict[str, str | None]:
    """A name, the path relative to the project where it is inside it, and a fingerprint."""
    whole = path.resolve()
    return {
        "name": whole.name,
        "path": whole.relative_to(root).as_posix() if whole.is_relative_to(root) else None,
        "fingerprint": hashlib.sha256(os.fsencode(whole)).hexdigest()[:12],
    }
