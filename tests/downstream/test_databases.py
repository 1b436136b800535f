"""The recipes of docs/databases.md, on apps that make their engine at import time."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/databases.md").read_text()
RECIPES = re.findall(r"# pytest.ini\n(.*?)# conftest.py\n(.*?)```", PAGE, re.DOTALL)

REVISION = """
from alembic import op
revision, down_revision = "1", None

def upgrade():
    op.execute("create table notes (id serial primary key)")
    op.execute("insert into notes default values")
"""
SYNC = """
import os, sqlalchemy
engine = sqlalchemy.create_engine(os.environ["DATABASE_URL"])

def run(sql):
    with engine.begin() as connection:
        result = connection.exec_driver_sql(sql)
        return result.scalar() if result.returns_rows else None
"""
ASYNC = """
import os
from sqlalchemy.ext.asyncio import create_async_engine
engine = create_async_engine(os.environ["DATABASE_URL"])

async def run(sql):
    async with engine.begin() as connection:
        result = await connection.exec_driver_sql(sql)
        return result.scalar() if result.returns_rows else None
"""
ENV = """
import asyncio
from alembic import context
from app import engine

def migrate(connection):
    context.configure(connection=connection)
    context.run_migrations()

async def main():
    async with engine.begin() as connection:
        await connection.run_sync(migrate)

if engine.dialect.is_async:
    asyncio.run(main())
else:
    with engine.begin() as connection:
        migrate(connection)
"""
TESTS = """
import pytest
from app import run
sessions = []

@pytest.mark.parametrize("n", range(12))
async def test_it(n):
    assert await run("insert into notes default values returning id") == 2
    sessions.append(await run("select pg_backend_pid()"))
    assert len(set(sessions)) == 1
    if n % 4 == 3:
        await run("create table extra ()")
        sessions.clear()
"""
SYNC_TESTS = TESTS.replace("async ", "").replace("await ", "")
ALEMBIC = {
    "alembic.ini": "[alembic]\nscript_location = db\nprepend_sys_path = .\npath_separator = os",
    "db/env.py": ENV,
    "db/versions/1.py": REVISION,
    "pytest.ini": RECIPES[0][0],
    "conftest.py": RECIPES[0][1],
    "app.py": SYNC,
    "test_it.py": SYNC_TESTS,
}
IN_PROCESS = "import alembic.command\nfrom alembic.config import Config\n" + re.sub(
    r"Migrations.command.*",
    re.findall(r"`(Migrations.function\(lambda.*)`", PAGE)[0],
    RECIPES[0][1],
)
ASYNC_INI = "\n".join(["asyncio_mode = auto", *re.findall(r"`(asyncio_default.*?)`", PAGE)])
DJANGO = {
    "pytest.ini": RECIPES[1][0],
    "conftest.py": RECIPES[1][1],
    "manage.py": "from django.core.management import execute_from_command_line as main; main()",
    "settings.py": """
import os
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
given = {key: os.environ[f"DB_{key}"] for key in ("HOST", "PORT", "USER", "PASSWORD", "NAME")}
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **given}}
""",
    "test_it.py": """
import pytest
from django.contrib.auth.models import Permission, User
from django.db import connection

@pytest.mark.parametrize("n", range(12))
def test_it(n):
    assert User.objects.create(username="ada").id == 1
    assert Permission.objects.all().delete()[0]
    if n % 4 == 3:
        connection.cursor().execute("create table extra ()")
""",
}
APPS = {
    "sqlalchemy": ALEMBIC,
    "alembic in process": ALEMBIC | {"conftest.py": IN_PROCESS},
    "async sqlalchemy": ALEMBIC
    | {"app.py": ASYNC, "test_it.py": TESTS}
    | {"pytest.ini": RECIPES[0][0].replace("psycopg", "asyncpg") + ASYNC_INI},
    "django": DJANGO,
}


@pytest.mark.parametrize("options", [[], ["-n2"]], ids=["alone", "xdist"])
@pytest.mark.parametrize("app", APPS)
def test_a_recipe(app, options, tmp_path):
    for name, text in APPS[app].items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    env = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    command = [sys.executable, "-m", "pytest", "-q", *options]
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=180
    )
    assert (done.returncode, "12 passed" in done.stdout) == (0, True), done.stdout + done.stderr
