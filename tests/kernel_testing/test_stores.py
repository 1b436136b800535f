import asyncio
import secrets
import sys

import asyncpg
import pytest

from qarig.core import CannotRunError, Child, UsageError, free_port, throwaway_postgres, wait_for
from qarig.kernel_testing import Migrations, open_databases, truncate_tables

NAMES = "select datname from pg_database order by 1"


@pytest.fixture(scope="module")
def server():
    """Stands for a user's own server, so that every database on it can be accounted for."""
    with throwaway_postgres(settings={"deadlock_timeout": "50ms"}) as postgres:
        yield postgres.url


async def tables(server, migrations):
    async with open_databases(server, migrations=migrations) as all, all.lease() as database:
        query = "select tablename from pg_tables where schemaname = 'public' order by 1"
        return [row[0] for row in database.query(query)]


async def test_sql_files_as_people_save_them(server, tmp_path):
    files = {
        "2_first.SQL": "\ufeffcreate table a (n int);\r\n-- migrate:down\r\ndrop table a;\r\n",
        "2_first.down.sql": "drop table a",
        "10_second.sql": "set search_path = ''; alter table public.a rename to b -- no end",
        "11_index.sql": "create index concurrently on b (n);",
        "12_empty.sql": "-- nothing yet\n",
        "README.md": "not SQL",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    assert await tables(server, Migrations.sql(tmp_path)) == ["b"]


async def test_a_template_is_built_once_for_each_content(server, tmp_path, sql):
    built, source = [], tmp_path / "name.txt"

    class Migrate:
        async def __call__(self, url):
            built.append(name := source.read_text())
            await sql(url, f"create table {name} ()")

    migrate = Migrate()
    for name in ("one", "one", "two", "one"):
        source.write_text(name)
        migrations = Migrations.function(migrate, files=[source])
        runs = await asyncio.gather(tables(server, migrations), tables(server, migrations))
        assert runs == [[name], [name]]
    assert built == ["one", "two"]


async def test_unknown_content_is_not_kept_between_runs(server, sql):
    before, runs = await sql(server, NAMES), []

    def migrate(url):
        runs.append(asyncio.run(sql(url, "create table t ()")))

    migrations = Migrations.function(migrate)
    assert await tables(server, migrations) == await tables(server, migrations) == ["t"]
    assert len(runs) == 2
    assert await sql(server, NAMES) == before


async def test_a_command_and_its_database_settings_reach_each_clone(server, tmp_path):
    (tmp_path / "migrate.py").write_text(
        "import asyncio, asyncpg, os\n"
        "async def main():\n"
        "    db = await asyncpg.connect(os.environ['MY_DSN'])\n"
        "    name = await db.fetchval('select current_database()')\n"
        "    await db.execute(f'alter database {name} set search_path = app, public')\n"
        "    await db.execute('create schema app; create table app.t as select 7')\n"
        "asyncio.run(main())"
    )
    command, env = f"{sys.executable} migrate.py", {"MY_DSN": "{DATABASE_URL}"}
    migrations = Migrations.command(command, cwd=tmp_path, env=env)
    async with open_databases(server, migrations=migrations) as all, all.lease() as database:
        assert database.query("select * from t")[0][0] == 7


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (Migrations.sql, r"1\.sql:3 failed: type \"nmber\" does not exist"),
        (lambda _: Migrations.command("echo no such revision; exit 4"), r"status 4:\nno such"),
        (lambda _: Migrations.command("sleep 60", timeout=0.2), "did not end within 0.2 s"),
        (lambda _: Migrations.function(lambda url: 1 / 0), "ZeroDivisionError"),
    ],
)
async def test_a_failing_migration_gives_its_cause_and_leaves_nothing(
    server, tmp_path, sql, make, cause
):
    (tmp_path / "1.sql").write_text("create table fine ();\n\ncreate table bad (n nmber);")
    before = await sql(server, NAMES)
    with pytest.raises(CannotRunError, match=cause):
        await tables(server, make(tmp_path))
    assert await sql(server, NAMES) == before


def test_migrations_that_cannot_be_read(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        Migrations.sql(tmp_path / "missing")
    with pytest.raises(UsageError, match=r"no \.sql file"):
        Migrations.sql(tmp_path)
    (tmp_path / "dump.sql").write_text("select 1;\nCOPY public.t (n) FROM stdin;\n1\n\\.\n")
    with pytest.raises(UsageError, match=r"dump\.sql:2: only psql"):
        Migrations.sql(tmp_path)


async def test_a_wrong_dsn_gives_its_cause_without_the_password(server):
    place = server.rpartition("@")[2]
    wrong = {
        f"postgresql://postgres:hunter22@{place}": "password authentication failed",
        f"postgresql://me:hunter22@127.0.0.1:{free_port()}/db": "cannot connect .* 127.0.0.1:",
        f"{server}_typo": '"postgres_typo" does not exist',
        "postgresql://me:hunter22@127.0.0.1:port/db": "is not valid",
        "mysql://me:hunter22@127.0.0.1/db": "looks like postgresql://",
    }
    for url, cause in wrong.items():
        with pytest.raises((CannotRunError, UsageError), match=cause) as error:
            await tables(url, None)
        assert "hunter22" not in str(error.value)
    assert await tables(server.replace("postgresql://", "postgresql+asyncpg://"), None) == []


async def test_only_what_a_dead_run_left_is_swept(server, sql):
    lookalike = f"qarig_{secrets.token_hex(6)}_abc_12345678"
    await sql(server, f"create database {lookalike}")
    script = (
        "import signal, sys; from qarig.kernel_testing.sync import open_databases\n"
        "with open_databases(sys.argv[1]) as all, all.lease() as db: print(db.name); signal.pause()"
    )
    with Child([sys.executable, "-uc", script, server]) as run:
        run.wait_ready_sync(lambda: run.output.endswith("\n"))
        await tables(server, None)
        assert run.output.strip() in await sql(server, NAMES)
        run.kill()

    async def swept():
        await tables(server, None)
        return run.output.strip() not in await sql(server, NAMES)

    await wait_for(swept, timeout=60)
    assert lookalike in await sql(server, NAMES)


async def test_a_role_that_is_no_superuser_gets_clones(server, sql):
    await sql(
        server,
        "create role maker login createdb password 'pw'",
        "create role guest login password 'pw'",
    )
    place = server.rpartition("@")[2]
    async with open_databases(f"postgresql://maker:pw@{place}") as databases:
        async with databases.lease() as first:
            first.query("create table t ()")
        async with databases.lease() as second:
            assert second.query("select to_regclass('t')")[0][0] is None
    with pytest.raises(CannotRunError, match="CREATEDB"):
        await tables(f"postgresql://guest:pw@{place}", None)


@pytest.fixture
async def two_tables(server, sql):
    async with open_databases(server) as all, all.lease(fresh=True) as database:
        await sql(
            database.url,
            'create table a as select 1; create table "B; ""x" (id int primary key)',
            'create table refers (id int references "B; ""x")',
            'insert into "B; ""x" values (1)',
            "insert into refers values (1)",
        )
        yield database


async def test_truncate_wins_after_a_real_deadlock(two_tables):
    async with two_tables.connect() as rival, two_tables.connect() as truncating:
        # Whoever looks for a deadlock first is its victim, and it must be the truncation.
        await truncating.execute("set deadlock_timeout = '1500ms'")
        await rival.execute("""set deadlock_timeout = '1h'; begin; select from "B; ""x" """)
        work = asyncio.create_task(truncate_tables(truncating, "a", ("public", 'B; "x')))
        await wait_for(lambda: bool(two_tables.query("select from pg_locks where not granted")))
        assert await rival.fetchval("select count(*) from a") == 1
        await rival.execute("commit")
        assert await work >= 2
        await truncating.execute("select pg_stat_clear_snapshot()")
    deadlocks = "select deadlocks from pg_stat_database where datname = current_database()"
    await wait_for(lambda: two_tables.query(deadlocks)[0][0] == 1, timeout=30)
    assert two_tables.query("select from a union all select from refers") == []


async def test_truncate_retries_only_lock_failures(two_tables):
    class Counting:
        def __init__(self, connection):
            self.connection, self.truncates = connection, 0

        def __getattr__(self, name):
            return getattr(self.connection, name)

        def execute(self, statement):
            self.truncates += statement.startswith("truncate")
            return self.connection.execute(statement)

    async with two_tables.connect() as rival, two_tables.connect() as connection:
        await rival.execute("begin; select from a")
        with pytest.raises(asyncpg.LockNotAvailableError):
            await truncate_tables(counting := Counting(connection), "a", lock_timeout=0.01)
        assert counting.truncates == 8
        with pytest.raises(asyncpg.UndefinedTableError):
            await truncate_tables(counting := Counting(connection), "missing")
        assert counting.truncates == 1
