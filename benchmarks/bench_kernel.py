# /// script
# dependencies = ["pytest-postgresql>=7", "psycopg[binary]>=3.2"]
# ///
"""A whole pytest run, start-up included, with `qa_database` and with pytest-postgresql.

Both run the same test on the same schema, through psycopg, on the same binaries, with their data
in the same file system and without fsync. pytest-postgresql loads the schema into its template.
"""

import functools
import os
import subprocess
import sys
from pathlib import Path

from scoreboard import alternating, finish, score, seconds

from qarig.core import find_program, temp_folder
from qarig.core.processes.postgres import _parent_folder

TESTS = 200
TABLE = """
create table t{n} (id bigserial primary key, parent bigint references t{parent},
                   name text not null unique, doc jsonb, made timestamptz default now());
"""
SEED = "insert into t0 (name) select 'seed ' || n from generate_series(1, 10) n;"
TEST = f"""
import pytest

@pytest.mark.parametrize("n", range({TESTS}))
def test_writes(db, n):
    assert db.execute("insert into t0 (name) values ('new') returning id").fetchone() == (11,)
    for table in (1 + n % 9, 10 + n % 10):
        db.execute(f"insert into t{{table}} (name) values ('new')")
    db.commit()
    assert db.execute("select count(*) from t0").fetchone() == (11,)
"""
OURS = """
import psycopg, pytest
from qarig.kernel_testing import Migrations

@pytest.fixture(scope="session")
def qa_migrations():
    return Migrations.sql("schema.sql")

@pytest.fixture
def db(qa_database):
    with psycopg.connect(qa_database.url) as connection:
        yield connection
"""
THEIRS = """
from pathlib import Path
from pytest_postgresql import factories

server = factories.postgresql_proc(
    executable={pg_ctl!r}, load=[Path("schema.sql")], postgres_options="-c full_page_writes=off"
)
db = factories.postgresql("server")
"""


def suite(conftest: str, plugin: str, tables: int) -> float:
    with temp_folder("bench", parent=_parent_folder()) as folder:
        schema = "".join(TABLE.format(n=n, parent=n // 2) for n in range(tables)) + SEED
        for name, text in {
            "schema.sql": schema,
            "test_it.py": TEST,
            "conftest.py": conftest,
        }.items():
            (folder / name).write_text(text)
        command = [sys.executable, "-m", "pytest", "-q", "-p", plugin, "--basetemp", "temp"]
        if not os.geteuid():
            # pytest-postgresql cannot run as root. Both get a user namespace, where we are not.
            command = ["unshare", "--user", *command]
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

        def run() -> None:
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            if f"{TESTS} passed" not in done.stdout:
                sys.exit(done.stdout[-3000:] + done.stderr[-3000:])

        return seconds(run)


def both(tables: int) -> tuple[float, float]:
    pg_ctl = str(Path(find_program("postgres")).with_name("pg_ctl"))
    ours = functools.partial(suite, OURS, "qarig.kernel_testing.pytest_plugin", tables)
    theirs = functools.partial(
        suite, THEIRS.format(pg_ctl=pg_ctl), "pytest_postgresql.plugin", tables
    )
    # The peer's run is long enough to even out by itself. Ours is taken before and after it.
    before, peer, after = alternating(ours, theirs, ours, rounds=1)
    return (before + after) / 2, peer


small, large = both(20), both(200)
detail = f"{TESTS} tests: {{:.1f}} s against {{:.1f}} s"
score(
    "20 tables, against pytest-postgresql", small[1] / small[0], detail.format(*small), at_least=8
)
growth = f"from 20 tables ours grew {large[0] / small[0]:.1f}x, theirs {large[1] / small[1]:.1f}x"
score(
    "200 tables, against pytest-postgresql",
    large[1] / large[0],
    f"{detail.format(*large)}; {growth}",
    at_least=1,
)
finish()
