"""Empties tables that a running server is still using."""

import asyncio
import random

import asyncpg

from qarig.kernel_testing.stores.connections import Source, connection_to, quoted

_RETRYABLE = ("40P01", "55P03")  # a deadlock, and a lock that did not come in time


async def truncate_tables(
    database: Source, *tables: str | tuple[str, str], attempts: int = 8, lock_timeout: float = 5.0
) -> int:
    """`TRUNCATE ... CASCADE`, tried again after a deadlock or a lock timeout and nothing else.

    A name is taken exactly as written; give `(schema, table)` for one outside the search path.
    Returns the number of attempts that it took.
    """
    if not tables or attempts < 1:
        raise ValueError("truncate_tables needs at least one table and one attempt")
    names = [quoted(t) if isinstance(t, str) else ".".join(map(quoted, t)) for t in tables]
    milliseconds, attempt = max(1, round(lock_timeout * 1000)), 1
    async with connection_to(database) as connection:
        while True:
            try:
                async with connection.transaction():
                    await connection.execute(f"set local lock_timeout = {milliseconds}")
                    await connection.execute(f"truncate {', '.join(names)} cascade")
                return attempt
            except asyncpg.PostgresError as error:
                if error.sqlstate not in _RETRYABLE or attempt == attempts:
                    raise
            # Jitter, so that two parties to a deadlock do not meet again.
            await asyncio.sleep(random.uniform(0.01, 0.05 * attempt))
            attempt += 1
