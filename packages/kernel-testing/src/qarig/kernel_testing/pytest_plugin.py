"""The fixtures. All are sync, so they serve any test; nothing is imported until one is used."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    import psycopg

    from qarig.kernel_testing import Database, Databases, Migrations
    from qarig.kernel_testing.stores.pinned import PinnedDatabase

_THROWAWAY_URL = pytest.StashKey[str]()
_PINNED: "pytest.StashKey[PinnedDatabase]" = pytest.StashKey()
_WIDER = ("qa_class_database", "qa_module_database")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("qa_migrations", "SQL files or folders that build qa_database", type="paths")
    parser.addini(
        "qa_database_env",
        "variables that name qa_database from before collection: NAME, or NAME={host} and the like",
        type="linelist",
    )
    parser.addini("qa_database_scheme", "the scheme of that URL", default="postgresql")
    parser.addini("qa_postgres_locale", "of the throwaway server: de_DE.UTF-8, icu:de or C")


def _locale(config: pytest.Config) -> str | None:
    return str(config.getini("qa_postgres_locale")).strip() or None


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest file, since one may import the app."""
    if not (lines := early_config.getini("qa_database_env")):
        return
    from qarig.core import QarigError
    from qarig.kernel_testing.stores.environment import pinned_database

    early_config.add_cleanup((stack := ExitStack()).close)
    scheme, locale = early_config.getini("qa_database_scheme"), _locale(early_config)
    try:
        early_config.stash[_PINNED] = stack.enter_context(pinned_database(lines, scheme, locale))
    except QarigError as error:
        raise pytest.UsageError(str(error)) from None
    early_config.pluginmanager.register(_EveryTest())


class _EveryTest:
    """The app can reach its database from any test, also one that asks for no fixture."""

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        item.config.stash[_PINNED].reset()

    @pytest.fixture(scope="session", autouse=True)
    @staticmethod
    def _qa_migrated_before_wider_fixtures(request: pytest.FixtureRequest) -> None:
        _migrate_pinned(request)

    @pytest.fixture(autouse=True)
    def _qa_migrated_for_this_test(self, request: pytest.FixtureRequest) -> None:
        _migrate_pinned(request)


def _migrations(request: pytest.FixtureRequest) -> "Migrations | None":
    from qarig.kernel_testing import Migrations

    if not isinstance(migrations := request.getfixturevalue("qa_migrations"), Migrations | None):
        pytest.fail("qa_migrations must return Migrations.sql, .command or .function", False)
    return migrations


def _migrate_pinned(request: pytest.FixtureRequest) -> None:
    from qarig.core import QarigError

    try:
        request.config.stash[_PINNED].migrate(_migrations(request))
    except QarigError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


@pytest.fixture(scope="session")
def qa_postgres(request: pytest.FixtureRequest) -> Iterator[str]:
    """The URL of the run's one PostgreSQL: `QA_POSTGRES_URL`, or else a throwaway one."""
    from qarig.core import throwaway_postgres
    from qarig.kernel_testing.stores.connections import own_server
    from qarig.kernel_testing.stores.reset import SERVER_SETTINGS

    if pinned := request.config.stash.get(_PINNED, None):
        yield pinned.server_url
    elif url := own_server("postgres"):
        yield url
    elif worker := getattr(request.config, "workerinput", None):
        from qarig.kernel_testing.stores.shared import shared_postgres

        above_workers = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
        folder = above_workers / f"qarig-{worker['testrunuid']}"
        with shared_postgres(folder, _locale(request.config)) as url:
            yield url
    else:
        with throwaway_postgres(settings=SERVER_SETTINGS, locale=_locale(request.config)) as server:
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
    with ExitStack() as stack:
        yield stack, {}


def _databases(request: pytest.FixtureRequest) -> "Databases":
    from qarig.core import QarigError
    from qarig.core.blocking import entered
    from qarig.kernel_testing import open_databases

    url, migrations = request.getfixturevalue("qa_postgres"), _migrations(request)
    stack, opened = request.getfixturevalue("_qa_templates")
    if (key := (url, migrations and migrations.fingerprint)) not in opened:
        run_id = getattr(request.config, "workerinput", {}).get("testrunuid")
        disposable = request.config.stash.get(_THROWAWAY_URL, None) == url
        try:
            opening = open_databases(
                url, migrations=migrations, run_id=run_id, disposable=disposable
            )
            opened[key] = stack.enter_context(entered(opening))
        except QarigError as error:
            opened[key] = str(error)  # said for every test, but tried once
    if isinstance(databases := opened[key], str):
        pytest.fail(databases, pytrace=False)
    return databases  # type: ignore[no-any-return]


def _lease(request: pytest.FixtureRequest) -> "AbstractContextManager[Database]":
    from qarig.core.blocking import entered

    if pinned := request.config.stash.get(_PINNED, None):
        _migrate_pinned(request)
        return pinned.held()
    return entered(_databases(request).lease())


# Each names the fixtures that it reads, so that pytest sees when those are parametrized.
@pytest.fixture
def qa_database(
    request: pytest.FixtureRequest, qa_postgres: str, qa_migrations: "Migrations | None"
) -> "Iterator[Database]":
    """A migrated database with its seed rows, and nothing that another test wrote."""
    if wider := next((name for name in _WIDER if name in request.fixturenames), None):
        yield request.getfixturevalue(wider)
    else:
        with _lease(request) as database:
            yield database


@pytest.fixture(scope="class")
def qa_class_database(
    request: pytest.FixtureRequest, qa_postgres: str, qa_migrations: "Migrations | None"
) -> "Iterator[Database]":
    """A database that the tests of one class share. It is their `qa_database` too."""
    with _lease(request) as database:
        yield database


@pytest.fixture(scope="module")
def qa_module_database(
    request: pytest.FixtureRequest, qa_postgres: str, qa_migrations: "Migrations | None"
) -> "Iterator[Database]":
    """A database that the tests of one module share. It is their `qa_database` too."""
    with _lease(request) as database:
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
