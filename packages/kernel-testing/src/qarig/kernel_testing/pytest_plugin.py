"""The fixtures. All are sync, so they serve any test; nothing is imported until one is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import psycopg

    from qarig.kernel_testing import Database, Databases, Migrations

_THROWAWAY_URL = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("qa_migrations", "SQL files or folders that build qa_database", type="paths")


@pytest.fixture(scope="session")
def qa_postgres(request: pytest.FixtureRequest) -> Iterator[str]:
    """The URL of the run's one PostgreSQL: `QA_POSTGRES_URL`, or else a throwaway one."""
    from qarig.core import throwaway_postgres
    from qarig.kernel_testing.stores.connections import own_server
    from qarig.kernel_testing.stores.reset import SERVER_SETTINGS

    if url := own_server("postgres"):
        yield url
    elif worker := getattr(request.config, "workerinput", None):
        from qarig.kernel_testing.stores.shared import shared_postgres

        above_workers = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
        with shared_postgres(above_workers / f"qarig-{worker['testrunuid']}") as url:
            yield url
    else:
        with throwaway_postgres(settings=SERVER_SETTINGS) as server:
            request.config.stash[_THROWAWAY_URL] = server.url
            yield server.url


@pytest.fixture(scope="session")
def qa_migrations(pytestconfig: pytest.Config) -> "Migrations | None":
    """Override this to return your `Migrations`, or set the ini option of the same name."""
    from qarig.kernel_testing import Migrations

    paths = pytestconfig.getini("qa_migrations")
    return Migrations.sql(*paths) if paths else None


@pytest.fixture(scope="session")
def _qa_templates(qa_postgres: str) -> Iterator[Any]:
    """Apart from `qa_migrations`, so that folders and modules may each override that."""
    from contextlib import ExitStack

    with ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def _qa_databases(
    qa_postgres: str,
    qa_migrations: "Migrations | None",
    _qa_templates: Any,
    pytestconfig: pytest.Config,
) -> "Databases":
    from qarig.core import QarigError
    from qarig.core.blocking import entered
    from qarig.kernel_testing import Migrations, open_databases

    if not isinstance(qa_migrations, Migrations | None):
        pytest.fail("qa_migrations must return Migrations.sql, .command or .function", False)
    stack, opened = _qa_templates
    key = qa_postgres, qa_migrations and qa_migrations.fingerprint
    if key not in opened:
        run_id = getattr(pytestconfig, "workerinput", {}).get("testrunuid")
        disposable = pytestconfig.stash.get(_THROWAWAY_URL, None) == qa_postgres
        try:
            opening = open_databases(
                qa_postgres, migrations=qa_migrations, run_id=run_id, disposable=disposable
            )
            opened[key] = stack.enter_context(entered(opening))
        except QarigError as error:
            opened[key] = str(error)  # said for every test, but tried once
    if isinstance(databases := opened[key], str):
        pytest.fail(databases, pytrace=False)
    return databases  # type: ignore[no-any-return]


@pytest.fixture
def qa_database(_qa_databases: "Databases") -> "Iterator[Database]":
    """A migrated database with its seed rows, and nothing that another test wrote."""
    from qarig.core.blocking import entered

    with entered(_qa_databases.lease()) as database:
        yield database


@pytest.fixture
def qa_connection(qa_database: "Database") -> "Iterator[psycopg.Connection]":
    """A psycopg connection to `qa_database`. What the test does not commit is rolled back."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        from qarig.core.registry import missing_extra

        pytest.fail(str(missing_extra("kernel-testing", "psycopg")), pytrace=False)
    with qa_database._session.lend(qa_database.url) as connection:
        yield connection


@pytest.fixture
def qa_redis() -> Iterator[str]:
    """The URL of a Redis of this test's own, or `QA_REDIS_URL`, which is never flushed."""
    from qarig.core import throwaway_redis
    from qarig.kernel_testing.stores.connections import own_server

    if url := own_server("redis"):
        yield url
    else:
        with throwaway_redis() as server:
            yield server.url
