import psycopg
import pytest
from psycopg.rows import dict_row

from qarig.core import wait_for_sync
from qarig.kernel_testing.stores.session import KeptSession

STATE = """
select current_setting('work_mem'), current_user, pg_current_xact_id_if_assigned(),
       (select count(*) from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()),
       (select count(*) from pg_prepared_statements), (select count(*) from pg_cursors),
       (select count(*) from pg_listening_channels())
"""


def change_the_session(connection):
    connection.execute("set work_mem = '77MB'; select pg_advisory_lock(7); listen news")
    connection.execute("prepare p as select; declare c cursor with hold for select")
    connection.execute("select 1", prepare=True)
    connection.execute("set role pg_monitor")
    connection.commit()


def change_the_client(connection):
    connection.autocommit, connection.row_factory = True, dict_row


def leave_a_transaction(connection):
    connection.execute("select pg_current_xact_id()")


def leave_a_failed_transaction(connection):
    with pytest.raises(psycopg.errors.DivisionByZero):
        connection.execute("select 1 / 0")


def leave_a_copy(connection):
    connection.pgconn.exec_(b"copy (select generate_series(1, 100000)) to stdout")


def leave_a_query(connection):
    connection.pgconn.send_query(b"select 1")


def leave_a_pipeline(connection):
    connection.pgconn.enter_pipeline_mode()


@pytest.fixture
def kept():
    session = KeptSession()
    yield session
    session.close()


@pytest.mark.parametrize(
    ("use", "reused"),
    [
        (change_the_session, True),
        (change_the_client, True),
        (leave_a_transaction, True),
        (leave_a_failed_transaction, True),
        (leave_a_copy, False),
        (leave_a_query, False),
        (leave_a_pipeline, False),
        (psycopg.Connection.close, False),
    ],
)
def test_the_next_test_finds_the_session_like_a_new_one(kept, qa_postgres, use, reused):
    with kept.lend(qa_postgres) as first:
        new, pid = first.execute(STATE).fetchone(), first.info.backend_pid
        first.rollback()
        use(first)
    with kept.lend(qa_postgres) as second:
        assert second.execute(STATE).fetchone() == new
        assert not second.autocommit
        assert (second.info.backend_pid == pid) == reused


def test_a_connection_or_cursor_that_outlives_its_test_is_closed(kept, qa_postgres):
    with kept.lend(qa_postgres) as first:
        cursor = first.cursor()
    with kept.lend(qa_postgres) as second:
        for stale in (first, cursor):
            with pytest.raises(psycopg.Error):
                stale.execute("set work_mem = '77MB'")
        assert second.execute("show work_mem").fetchone() != ("77MB",)


def test_a_session_that_the_server_ended_is_replaced(kept, qa_postgres):
    with kept.lend(qa_postgres) as first:
        pid = first.info.backend_pid
    with psycopg.connect(qa_postgres, autocommit=True) as admin:
        admin.execute("select pg_terminate_backend(%s)", [pid])
        listed = "select from pg_stat_activity where pid = %s"
        wait_for_sync(lambda: admin.execute(listed, [pid]).rowcount == 0)
    with kept.lend(qa_postgres) as second:
        assert second.execute("select 1").fetchone() == (1,)


def test_tests_share_a_few_sessions_and_no_rows_or_tables(project, qa_postgres):
    files = {
        "pytest.ini": "[pytest]\nqa_migrations = db.sql",
        "db.sql": "create table t (id serial)",
        "test_it.py": """
import pytest
PIDS = set()

@pytest.mark.parametrize("n", range(10))
def test_rows(qa_connection, n):
    assert qa_connection.execute("insert into t default values returning id").fetchone() == (1,)
    if n % 3:
        qa_connection.commit()
    PIDS.add(qa_connection.info.backend_pid)
    assert len(PIDS) <= 2

@pytest.mark.parametrize("kind", ["", "temporary"] * 3)
def test_tables(qa_connection, kind):
    qa_connection.execute(f"create {kind} table other ()")
    qa_connection.commit()
""",
    }
    _, output, left = project(files, "pytest", "-q", QA_POSTGRES_URL=qa_postgres)
    assert "16 passed" in output
    assert left == []
