"""Connections to PostgreSQL, with errors that say what is wrong with the DSN."""

import contextlib
import os
from collections.abc import AsyncIterator
from typing import Any, Literal, Protocol, TypeAlias
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import asyncpg

from qarig.core import CannotRunError, UsageError

LOST = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
"""What a query raises when the server refuses it or is gone."""


class HasUrl(Protocol):
    @property
    def url(self) -> str: ...


Source: TypeAlias = "str | HasUrl | asyncpg.Pool | asyncpg.Connection"
"""A DSN, a `Database`, a pool or a connection."""


def own_server(store: Literal["postgres", "redis"]) -> str:
    """The URL in `QA_POSTGRES_URL` or `QA_REDIS_URL`, or an empty text."""
    return os.environ.get(f"QA_{store.upper()}_URL", "").strip()


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def plain_dsn(url: str) -> str:
    """Also takes SQLAlchemy's spelling, such as `postgresql+asyncpg://`."""
    scheme, found, rest = url.strip().partition("://")
    if not found or scheme.lower().partition("+")[0] not in ("postgres", "postgresql"):
        raise UsageError("a PostgreSQL URL looks like postgresql://user@127.0.0.1:5432/postgres")
    return f"postgresql://{rest}"


def with_database(url: str, name: str) -> str:
    parts = urlsplit(url)
    query = urlencode(
        [(k, v) for k, v in parse_qsl(parts.query) if k not in ("dbname", "database")]
    )
    return f"postgresql://{parts.netloc}/{quote(name)}" + (f"?{query}" if query else "")


async def connect(url: str, **settings: str) -> Any:
    url = plain_dsn(url)
    # Without the user and the password, whatever characters they hold.
    place = url.rpartition("@" if "@" in url else "://")[2].partition("?")[0]
    try:
        return await asyncpg.connect(url, timeout=20, server_settings=settings)
    except (ValueError, IndexError):
        raise UsageError(
            f"the PostgreSQL URL for {place} is not valid: check its port and its options, "
            "and percent-encode its password"
        ) from None
    except LOST as error:
        reason = str(error) or "no answer within 20 s"
        raise CannotRunError(f"cannot connect to PostgreSQL at {place}: {reason}") from None


@contextlib.asynccontextmanager
async def connection_to(source: Source) -> AsyncIterator[Any]:
    if isinstance(source, asyncpg.Pool):
        async with source.acquire() as connection:
            yield connection
    elif hasattr(source, "fetchval"):
        yield source
    else:
        connection = await connect(source if isinstance(source, str) else source.url)
        try:
            yield connection
        finally:
            await connection.close(timeout=10)
