import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return lambda name: SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / f"{name}.py")))
