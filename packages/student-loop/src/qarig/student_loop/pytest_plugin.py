"""The `qa_visit` fixture. Nothing heavy is imported until a test asks for it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from qarig.student_loop.visit import Visit


@pytest.fixture
def qa_visit(tmp_path: Path, pytestconfig: pytest.Config) -> "Callable[..., Visit]":
    """`with qa_visit(url) as student`, or `async with`. Screenshots go to `tmp_path / "qa"`."""
    from qarig.student_loop.visit import Visit

    named = pytestconfig.getini("qa_policy")
    policy = pytestconfig.getoption("qa_policy") or (named and pytestconfig.rootpath / named)
    return partial(Visit, out=tmp_path / "qa", policy=policy or None)
