import sys
from pathlib import Path

import pytest

from qarig.core import RunOptions, run_suite

# The toy suite is also imported by the pytest runs that these tests start.
sys.path.append(str(Path(__file__).parent))


@pytest.fixture
def run(tmp_path):
    return lambda suite, **options: run_suite(
        suite, None, RunOptions(out=tmp_path / "out", **options)
    )
