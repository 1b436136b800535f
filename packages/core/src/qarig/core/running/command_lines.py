"""The `reproduce` and `curl` lines: they work when pasted, and hold no secret."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from qarig.core.reports.text import printable
from qarig.core.sanitize import REDACTED, Sanitizer
from qarig.core.suites.evidence import HttpRequest
from qarig.core.suites.suite import Run

UNKNOWN_SECRET = "QA_SECRET"
"""The variable that stands for a secret which no variable held."""
_PRIVATE_PATH = re.compile(r"""(?<![^\s='"@(;&|])(/(?:home|Users|root|tmp|var|private)/[^\s'"]+)""")
_SCHEME = re.compile(r"(?is)((?:bearer|basic|token) +)?(.*)")
_REFERENCE = re.compile(r"\$\{?(\w+)\}?|\{[A-Z_]+\}")
_SET_BY_CURL = ("host", "content-length", "connection", "accept-encoding", "transfer-encoding")
_LONGEST_INLINE_BODY = 1500


def _hidden_parts(word: str, visible: Sequence[str]) -> Iterator[str]:
    """What stood between the parts that redaction left."""
    position = len(visible[0])
    for number, part in enumerate(visible[1:], 2):
        end = len(word) - len(part) if number == len(visible) else word.find(part, position)
        yield word[position:end]
        position = end + len(part)


def _stand_in(hidden: str, sanitizer: Sanitizer) -> str:
    """Shell syntax for a secret: the variable that holds it. A reference to one is no secret."""
    scheme, secret = _SCHEME.fullmatch(hidden).groups("")  # type: ignore[union-attr]
    reference = _REFERENCE.fullmatch(secret)
    is_reference = reference and (not reference[1] or reference[1] in os.environ)
    if is_reference and not sanitizer.leaks(hidden):
        return shlex.quote(hidden)
    names = [name for name, value in os.environ.items() if value.strip() == secret]
    name = min(
        filter(str.isidentifier, names), default=UNKNOWN_SECRET, key=lambda n: n[:3] != "QA_"
    )
    return f'"{scheme}${name}"'


def _with_portable_paths(text: str) -> str:
    """Quoted, with each private path from `$PWD` or `$HOME`, which holds also after a `cd`."""
    pieces = []
    for index, piece in enumerate(_PRIVATE_PATH.split(text)):
        if index % 2:
            at_home = Path(piece).is_relative_to(Path.home())
            at_home = at_home and not Path(piece).is_relative_to(Path.cwd())
            pieces.append('"$HOME"' if at_home else '"$PWD"')
            piece = f"/{os.path.relpath(piece, Path.home() if at_home else None)}"
        pieces.append(piece and shlex.quote(piece))
    return "".join(pieces)


def _word(word: str, safe: str, sanitizer: Sanitizer) -> str:
    visible = safe.split(REDACTED)
    stand_ins = [_stand_in(hidden, sanitizer) for hidden in _hidden_parts(word, visible)]
    pairs = zip(visible, [*stand_ins, ""], strict=True)
    return "".join(_with_portable_paths(part) + stand_in for part, stand_in in pairs) or "''"


def command_line(words: Sequence[str], sanitizer: Sanitizer) -> str:
    """Each word is redacted apart, so that no rule can take the rest of the line with it."""
    return " ".join(_word(word, sanitizer.redact_message(word), sanitizer) for word in words)


def curl_line(request: HttpRequest, check_id: str, run: Run) -> str:
    """A body that is too long for a line is saved in the run's folder."""
    sanitizer = run.sanitizer
    words = [command_line(["curl", "-sSNig", "-X", request.method, request.url], sanitizer)]
    if request.ca_bundle:
        words.append(command_line(["--cacert", request.ca_bundle], sanitizer))
    for name, value in request.headers.items():
        if name.lower() not in _SET_BY_CURL:
            ((safe_name, safe),) = sanitizer.value({name: value}, cut=False).items()
            words += ["-H", _word(f"{name}: {value}", f"{safe_name}: {safe}", sanitizer)]
    if request.body not in (None, "", b""):
        body = sanitizer.value(request.body, cut=False)
        text = body if isinstance(body, str) else json.dumps(body)
        if len(text) <= _LONGEST_INLINE_BODY and printable(text) == text and "\n" not in text:
            words += ["--data-raw", shlex.quote(text)]
        else:
            file = run.write(f"requests/{check_id}.txt", text)
            words += ["--data-binary", command_line([f"@{file}"], sanitizer)]
    return " ".join(words)
