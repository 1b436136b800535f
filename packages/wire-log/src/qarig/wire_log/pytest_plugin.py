"""Fixtures for tests of transcripts. Nothing is imported until a test asks for one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from qarig.wire_log import AppendLog, FaultyStorage, Recorder
    from qarig.wire_log.golden import Transcript


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "write the golden transcripts instead of comparing with them"
    parser.addoption("--qa-update-golden", action="store_true", help=text)


def pytest_configure(config: pytest.Config) -> None:
    # Through the variable, the flag also reaches direct calls of `assert_transcript`.
    if config.getoption("qa_update_golden"):
        patch = pytest.MonkeyPatch()
        patch.setenv("QA_UPDATE_GOLDEN", "1")
        config.add_cleanup(patch.undo)


@pytest.fixture
def wire_log(tmp_path: Path) -> "Iterator[AppendLog]":
    """An `AppendLog` in `tmp_path / "wire"`."""
    from qarig.wire_log import AppendLog

    with AppendLog(tmp_path / "wire") as log:
        yield log


@pytest.fixture
def wire_recorder(wire_log: "AppendLog") -> "Recorder":
    """A `Recorder` of `main/wire.jsonl` in `wire_log`."""
    from qarig.wire_log import Recorder

    return Recorder(wire_log, "main")


@pytest.fixture
def faulty_storage() -> "FaultyStorage":
    """A storage in memory that fails when told to."""
    from qarig.wire_log import FaultyStorage

    return FaultyStorage()


@pytest.fixture
def wire_golden(request: pytest.FixtureRequest) -> "Callable[..., None]":
    """Call it with a transcript to compare that with `golden/<module>/<test>.jsonl`."""
    import re

    from qarig.wire_log import assert_transcript

    def compare(actual: "Transcript", *, name: str = "") -> None:
        __tracebackhide__ = True
        test = ".".join(filter(None, [request.node.nodeid.partition("::")[2], name]))
        # Percent-encoded, so that two parametrized tests never share a file.
        stem = re.sub(r"[^\w.\[\]-]", lambda m: f"%{ord(m[0]):02X}", test.replace("::", "."))
        folder = request.path.parent / "golden" / request.path.stem
        assert_transcript(actual, folder / f"{stem}.jsonl")

    return compare
