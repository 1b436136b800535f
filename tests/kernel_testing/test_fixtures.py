import socket
from urllib.parse import urlsplit

import pytest

FILES = {
    "pytest.ini": "[pytest]\nasyncio_default_fixture_loop_scope = function",
    "conftest.py": """
import asyncio, asyncpg, pytest
from qarig.kernel_testing import Migrations

async def migrate(url):
    with open("migrated", "a") as file:
        print(url, file=file)
    db = await asyncpg.connect(url)
    await db.execute("create table t (id serial); insert into t default values")
    await db.close()

@pytest.fixture(scope="session")
def qa_migrations():
    return Migrations.function(migrate)

@pytest.fixture
def anyio_backend():
    return "asyncio"
""",
    "test_it.py": """
import os, pytest
NEXT = "insert into t default values returning id"

@pytest.mark.parametrize("n", range(6))
def test_sync(qa_database, n):
    assert qa_database.query(NEXT)[0][0] == 2

@pytest.mark.asyncio
async def test_asyncio(qa_database):
    async with qa_database.pool() as pool:
        assert await pool.fetchval(NEXT) == 2

@pytest.mark.anyio
async def test_anyio(qa_database):
    async with qa_database.connect() as connection:
        assert await connection.fetchval(NEXT) == 2

def test_a_worker_dies(qa_database):
    os._exit(1)
""",
}


def test_workers_share_one_server_and_one_migration_though_one_crashes(project, tmp_path):
    _, output, left = project(FILES, "pytest", "-q", "-n2", "-W", "error")
    assert "1 failed, 8 passed" in output
    assert "test_a_worker_dies" in output
    (url,) = (tmp_path / "migrated").read_text().split()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))
    assert left == []


def test_a_failing_migration_is_said_plainly_on_the_users_own_server(project, qa_postgres):
    files = {
        "pytest.ini": "[pytest]\nqa_migrations = db",
        "db/1.sql": "select 1;\nselect nothing",
        "test_it.py": "def test_one(qa_database): pass\ndef test_other(): pass",
    }
    _, output, _ = project(files, "pytest", "-q", QA_POSTGRES_URL=qa_postgres, QA_POSTGRES="/none")
    assert "1 passed, 1 error" in output
    assert '1.sql:2 failed: column "nothing" does not exist' in output
    assert "Traceback" not in output


def test_loading_the_plugins_imports_nothing_heavy(project):
    script = (
        "import sys, qarig.kernel_testing.pytest_plugin, qarig.kernel_testing.qa_plugin\n"
        "import qarig.reference.kernel.qa_plugin\n"
        "print(sorted({'asyncpg', 'fastapi', 'httpx', 'pydantic', 're2'} & set(sys.modules)))"
    )
    assert project({"loads.py": script}, "loads")[1].strip() == "[]"


@pytest.mark.long
def test_each_test_has_a_redis_of_its_own(qa_redis):
    with socket.create_connection(("127.0.0.1", urlsplit(qa_redis).port), timeout=30) as redis:
        redis.sendall(b"DBSIZE\r\n")
        assert redis.recv(100) == b":0\r\n"
