# /// script
# dependencies = ["pytest-postgresql>=7", "psycopg[binary]>=3.2"]
# ///
"""A whole pytest run, start-up included, with `qa_connection` and with pytest-postgresql.

Both run the same test on the same schema, on the same binaries and without fsync, through the
psycopg connection that their fixture gives. A second line shows ours connecting anew.
pytest-postgresql loads the schema into its template. Each keeps its data where it does by default:
qarig in memory, the peer in the temp folder. A third shows the peer in memory too.
"""

import os
import subprocess
import sys
from pathlib import Path

from scoreboard import alternating, finish, score, seconds

from qarig.core import find_program, temp_folder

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
def db(qa_connection):
    return qa_connection
"""
OURS_BY_DSN = f"""{OURS}
@pytest.fixture
def db(qa_database):
    with psycopg.connect(qa_database.url) as connection:
        yield connection
"""
THEIRS = """
from pathlib import Path
from pytest_postgresql import factories

server = factories.postgresql_proc(executable={pg_ctl!r}, load=[Path("schema.sql")])
db = factories.postgresql("server")
"""


def suite(conftest: str, plugin: str, tables: int, parent: Path | None = None) -> float:
    with temp_folder("bench", parent=parent) as folder:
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


def theirs(tables: int, parent: Path | None = None) -> float:
    conftest = THEIRS.format(pg_ctl=str(find_program("postgres").with_name("pg_ctl")))
    return suite(conftest, "pytest_postgresql.plugin", tables, parent)


def ours(tables: int, conftest: str = OURS) -> float:
    return suite(conftest, "qarig.kernel_testing.pytest_plugin", tables)


def compare(name: str, own: float, peer: float, at_least: float) -> None:
    score(name, peer / own, f"{TESTS} tests: {own:.1f} s against {peer:.1f} s", at_least=at_least)


ours(20)  # fills the caches of bytecode and of initdb
small, by_dsn, peer = alternating(
    lambda: ours(20), lambda: ours(20, OURS_BY_DSN), lambda: theirs(20), rounds=3
)
compare("20 tables, against pytest-postgresql", small, peer, 8)
compare("the same with a new connection to the DSN in each of our tests", by_dsn, peer, 1)
compare("20 tables, against pytest-postgresql in memory", small, theirs(20, Path("/dev/shm")), 1)
large, large_peer = alternating(lambda: ours(200), lambda: theirs(200), rounds=1)
compare("200 tables, against pytest-postgresql", large, large_peer, 1)
print(f"from 20 to 200 tables: ours {large / small:.1f}x, theirs {large_peer / peer:.1f}x")
finish()
