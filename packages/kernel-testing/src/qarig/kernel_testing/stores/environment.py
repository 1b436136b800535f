"""The ini option `qa_database_env`: which variables tell the app where its database is."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from qarig.core import UsageError, throwaway_postgres
from qarig.core.errors import suggest
from qarig.kernel_testing.stores.connections import own_server
from qarig.kernel_testing.stores.pinned import PinnedDatabase
from qarig.kernel_testing.stores.reset import SERVER_SETTINGS

_FOR_WORKERS = "_QARIG_POSTGRES"
"""The run's id and server. xdist's workers import conftest files before it tells them anything."""
_FIELD = re.compile(r"\{(\w*)\}")
_FIELDS = ("url", "host", "port", "user", "password", "name")


def _templates(lines: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in lines:
        names, equals, template = line.partition("=")
        for name in names.replace(",", " ").split() or [line]:
            if not name.isidentifier():
                raise UsageError(f"qa_database_env: {name!r} is no name for a variable")
            found[name] = template.strip() if equals else "{url}"
        for field in _FIELD.findall(template):
            if field not in _FIELDS:
                raise UsageError(f"qa_database_env: unknown {{{field}}}; {suggest(field, _FIELDS)}")
    return found


def _fields(url: str, scheme: str) -> dict[str, str]:
    parts = urlsplit(url)
    given = {"host": parts.hostname, "user": parts.username, "password": parts.password}
    fields = {key: unquote(value or "") for key, value in given.items()}
    fields |= {"port": str(parts.port or 5432), **dict(parse_qsl(parts.query))}
    return fields | {"url": f"{scheme}://{url.partition('://')[2]}", "name": parts.path[1:]}


@contextmanager
def pinned_database(lines: list[str], scheme: str, locale: str | None) -> Iterator[PinnedDatabase]:
    """This process's database, with the variables set meanwhile."""
    templates, scheme = _templates(lines), scheme.strip().removesuffix("://").lower()
    if not re.fullmatch(r"[a-z][\w+.-]*", scheme):
        raise UsageError(f"qa_database_scheme: {scheme!r} is no scheme, as postgresql+psycopg is")
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        if "PYTEST_XDIST_WORKER" in os.environ and _FOR_WORKERS in os.environ:
            run_id, url = os.environ.pop(_FOR_WORKERS).split(" ", 1)
        else:
            run_id, url = secrets.token_hex(8), own_server("postgres")
            if not url:
                server = throwaway_postgres(settings=SERVER_SETTINGS, locale=locale)
                url = stack.enter_context(server).url
            patch.setenv(_FOR_WORKERS, f"{run_id} {url}")
        pinned = PinnedDatabase(url, run_id, disposable=not own_server("postgres"))
        stack.enter_context(closing(pinned))
        fields = _fields(pinned.database.url, scheme)
        for name, template in templates.items():
            patch.setenv(name, _FIELD.sub(lambda found: fields[found[1]], template))
        yield pinned
