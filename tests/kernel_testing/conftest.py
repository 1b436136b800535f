import os
import sys
from pathlib import Path

import asyncpg
import pytest

from qarig.core import Child


@pytest.fixture
def sql():
    """Run statements on a connection of their own, and return the last one's first column."""

    async def run(url, *statements):
        connection = await asyncpg.connect(url)
        try:
            for statement in statements[:-1]:
                await connection.execute(statement)
            return [row[0] for row in await connection.fetch(statements[-1])]
        finally:
            await connection.close()

    return run


@pytest.fixture
def project(tmp_path):
    """Write files into a folder, run a module of Python there, and give its status and output."""

    def run(files, *arguments, **env):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        ours = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST")}
        ours["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{ours['PATH']}"
        with Child([sys.executable, "-m", *arguments], cwd=tmp_path, env=ours | env) as child:
            status = child.wait(timeout=240)
            return status, child.output, child.pids()

    return run
