"""`qa_database_env`, the wider fixtures, and what a clone keeps of its template."""

import pytest

from qarig.core import CannotRunError, throwaway_postgres
from qarig.kernel_testing import Migrations, open_databases
from qarig.kernel_testing.stores.statements import batches

SCOPES = """
import pytest
NEXT = "insert into t default values returning id"

@pytest.mark.parametrize("expected", [2, 3])
def test_module(qa_module_database, qa_database, expected):
    assert qa_database is qa_module_database
    assert qa_database.query(NEXT)[0][0] == expected
"""
CLASSES = """
import pytest

@pytest.mark.usefixtures("qa_class_database")
class TestOne:
    @pytest.mark.parametrize("expected", [2, 3])
    def test_class(self, qa_connection, expected):
        row = qa_connection.execute("insert into t default values returning id").fetchone()
        qa_connection.commit()
        assert row == (expected,)

class TestTwo(TestOne):
    pass
"""
INI = "[pytest]\nasyncio_default_fixture_loop_scope = function\nqa_migrations = schema.sql\n"
FILES = {
    "schema.sql": "create table t (id serial); insert into t default values",
    "test_module.py": SCOPES,
    "test_xclasses.py": CLASSES,
}
APP = """
import atexit, os, psycopg
URL, kept = os.environ["DATABASE_URL"], []
assert URL.startswith("postgres://")
psycopg.connect(os.environ["DSN"]).close()

def connection():
    if not kept:
        kept.append(psycopg.connect(URL))
        atexit.register(kept[0].close)
    return kept[0]

def add():
    (number,) = connection().execute("insert into t default values returning id").fetchone()
    connection().commit()
    return number
"""
TESTS = """
import app, psycopg, pytest

@pytest.mark.parametrize("n", range(4))
def test_the_same_connection_finds_a_clean_database(n):
    assert app.add() == 2
    assert app.connection().execute("select count(*) from t").fetchone() == (2,)

@pytest.mark.parametrize("n", range(2))
def test_ddl_and_an_open_write_are_undone(n, qa_database):
    if app.kept:
        app.kept.pop().close()
    assert app.URL.endswith(qa_database.name)
    assert app.add() == 2
    app.connection().execute("create table extra ()" if n else "delete from t")
    app.kept.clear()

def test_committed_ddl_is_undone_under_the_same_url(qa_database):
    qa_database.query("alter table t rename id to other")

def test_after_ddl():
    assert app.add() == 2
    app.kept.clear()
"""


def test_a_module_and_a_class_share_a_database(project):
    _, output, _ = project({**FILES, "pytest.ini": INI}, "pytest", "-q")
    assert "6 passed" in output, output


@pytest.mark.parametrize("options", [[], ["-n2", "--dist=loadfile"]], ids=["alone", "xdist"])
def test_an_app_that_connects_at_import_time(project, options):
    dsn = "DSN=host={host} port={port} user={user} password={password} dbname={name}"
    ini = f"{INI}qa_database_scheme = postgres\nqa_database_env =\n  DATABASE_URL\n  {dsn}"
    files = {"pytest.ini": ini, "app.py": APP, "conftest.py": "import app", "test_app.py": TESTS}
    strict = "-Werror::pytest.PytestWarning"
    _, output, left = project(FILES | files, "pytest", "-q", strict, *options)
    assert "14 passed" in output, output
    assert left == []


def test_a_misspelled_field_is_refused(project):
    status, output, _ = project({"pytest.ini": "[pytest]\nqa_database_env = A={hots}"}, "pytest")
    assert (status, "'host'" in output) == (4, True), output


async def test_letter_case_knows_unicode_and_another_order_can_be_chosen(qa_postgres, sql):
    assert await sql(qa_postgres, "select 'é' ilike 'É' and 'B' < 'a'") == [True]
    with throwaway_postgres(locale="icu:de") as server:
        assert await sql(server.url, "select 'ä' < 'B'") == [True]


async def test_a_clone_has_the_grants_and_settings_and_is_reset_quickly(qa_postgres, tmp_path, sql):
    (tmp_path / "1.sql").write_text("""
        create table t (n int); -- a comment; with a semicolon
        create materialized view later as select * from t with no data;
        begin; insert into t values (1); commit;
        create index concurrently on t (n);
        do $$ begin
            execute format('revoke connect on database %I from public', current_database());
            execute format('grant create on database %I to pg_monitor', current_database());
            execute format('alter role current_user in database %I set search_path = public, "a b"',
                           current_database());
        end $$""")
    may = "select has_database_privilege('pg_monitor', current_database(), '{}')"
    names = set()
    async with open_databases(qa_postgres, migrations=Migrations.sql(tmp_path)) as databases:
        for _ in range(4):
            async with databases.lease() as database:
                names.add(database.name)
                assert await sql(database.url, may.format("create")) == [True]
                assert await sql(database.url, may.format("connect")) == [False]
                assert await sql(database.url, "show search_path") == ['public, "a b"']
                assert await sql(database.url, "delete from t returning n") == [1]
    assert len(names) <= 2


async def test_a_failure_among_separate_statements_names_its_line(qa_postgres, tmp_path):
    (tmp_path / "1.sql").write_text("vacuum;\n\nselect 1;\nselect nothing;")
    with pytest.raises(CannotRunError, match=r"1\.sql:4 failed"):
        async with open_databases(qa_postgres, migrations=Migrations.sql(tmp_path)):
            pass


@pytest.mark.parametrize(
    "statement",
    [
        "select ';', \"a;b\", e'\\';', 'it''s;', $x$ ; $$ ; $x$, a$b$c",
        "/* ; /* ; */ ; */ select 1 -- ;\n",
        "create rule r as on insert to t do (select 1; select 2)",
        "create function f() returns int begin atomic select case when a then 1 end; select 2; end",
    ],
)
def test_statements_are_cut_only_between_them(statement):
    last = "\nCREATE UNIQUE INDEX CONCURRENTLY i ON t (n)"
    assert [sql for _, sql in batches(f"{statement};{last}")] == [f"{statement};", last]
    assert len(batches(f"{statement}; select 'vacuum'")) == 1
