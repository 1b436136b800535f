"""The database fixtures under real frameworks."""

import nox
from sessions.workspace import install, run_tests


@nox.session(name="downstream-databases", tags=["downstream", "nightly"])
def databases(session: nox.Session) -> None:
    """The recipes for SQLAlchemy with Alembic, sync and async, and for Django, also under xdist."""
    install(session, "alembic", "django", "psycopg[binary]", "pytest-xdist", "sqlalchemy[asyncio]")
    run_tests(session, "tests/downstream/test_databases.py")
