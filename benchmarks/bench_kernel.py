# /// script
# dependencies = ["pytest-postgresql>=7", "psycopg[binary]>=3.2", "sqlalchemy>=2", "alembic"]
# ///
"""A whole pytest run, start-up included, with our fixtures and with pytest-postgresql.

Both run the same test on the same schema and binaries, without fsync and with their data in memory.
Both migrate once, into a template. In the first line the test goes through a SQLAlchemy engine that
was made at import time, and Alembic migrates. In the others it has a psycopg connection.
"""

import os
import subprocess
import sys
from pathlib import Path

from scoreboard import alternating, finish, score, seconds

from qarig.core import find_program, free_port, temp_folder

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


APP = {
    "app.py": """
import os, alembic.command, alembic.config, sqlalchemy

engine = sqlalchemy.create_engine(os.environ["DATABASE_URL"])

def migrate(url):
    config = alembic.config.Config(attributes={"url": url})
    config.set_main_option("script_location", "db")
    alembic.command.upgrade(config, "head")
""",
    "db/env.py": """
import sqlalchemy
from alembic import context

url = context.config.attributes["url"].replace("postgresql:", "postgresql+psycopg:")
with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
    context.configure(connection=connection)
    context.run_migrations()
""",
    "db/versions/1.py": """
from pathlib import Path
from alembic import op

revision, down_revision = "1", None

def upgrade():
    op.execute(Path("schema.sql").read_text())
""",
    "test_it.py": TEST.replace("db.execute", "db.exec_driver_sql"),
}
OUR_APP = {
    "pytest.ini": "[pytest]\nqa_database_env=DATABASE_URL\nqa_database_scheme=postgresql+psycopg",
    "conftest.py": """
import app, pytest
from qarig.kernel_testing import Migrations

@pytest.fixture(scope="session")
def qa_migrations():
    return Migrations.function(app.migrate)

@pytest.fixture
def db():
    with app.engine.connect() as connection:
        yield connection
""",
}
THEIR_APP = """
import os, pytest
from pytest_postgresql import factories

os.environ["DATABASE_URL"] = "postgresql+psycopg://postgres@127.0.0.1:{port}/tests"
import app

def migrate(host, port, user, dbname, **_):
    app.migrate(f"postgresql://{{user}}@{{host}}:{{port}}/{{dbname}}")

server = factories.postgresql_proc(executable={pg_ctl!r}, port={port}, load=[migrate])
database = factories.postgresql("server")

@pytest.fixture
def db(database):
    with app.engine.connect() as connection:
        yield connection
    app.engine.dispose()  # its database is about to be dropped
"""


def suite(files: dict[str, str], plugin: str, tables: int) -> float:
    with temp_folder("bench", parent=Path("/dev/shm")) as folder:
        schema = "".join(TABLE.format(n=n, parent=n // 2) for n in range(tables)) + SEED
        for name, text in {"schema.sql": schema, "test_it.py": TEST, **files}.items():
            (folder / name).parent.mkdir(exist_ok=True)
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


def theirs(tables: int, conftest: str = THEIRS, files: dict[str, str] | None = None) -> float:
    pg_ctl = str(find_program("postgres").with_name("pg_ctl"))
    conftest = conftest.format(pg_ctl=pg_ctl, port=free_port())
    return suite({**(files or {}), "conftest.py": conftest}, "pytest_postgresql.plugin", tables)


def ours(tables: int, files: dict[str, str] | None = None) -> float:
    return suite(
        {"conftest.py": OURS, **(files or {})}, "qarig.kernel_testing.pytest_plugin", tables
    )


def compare(name: str, own: float, peer: float, at_least: float) -> None:
    score(name, peer / own, f"{TESTS} tests: {own:.1f} s against {peer:.1f} s", at_least=at_least)


ours(20, APP | OUR_APP)  # fills the caches of bytecode and of initdb
app, app_peer = alternating(
    lambda: ours(20, APP | OUR_APP), lambda: theirs(20, THEIR_APP, APP), rounds=3
)
compare("SQLAlchemy and Alembic on 20 tables, against pytest-postgresql", app, app_peer, 8)
small, by_dsn, peer = alternating(
    lambda: ours(20), lambda: ours(20, {"conftest.py": OURS_BY_DSN}), lambda: theirs(20), rounds=3
)
compare("a new connection to the DSN in each test", by_dsn, peer, 1)
compare("qa_connection", small, peer, 1)
large, large_peer = alternating(lambda: ours(200), lambda: theirs(200), rounds=1)
compare("200 tables, against pytest-postgresql", large, large_peer, 1)
print(f"from 20 to 200 tables: ours {large / small:.1f}x, theirs {large_peer / peer:.1f}x")
finish()
