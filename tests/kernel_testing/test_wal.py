import random
import struct

import pytest

from qarig.core import throwaway_postgres
from qarig.kernel_testing.stores.connections import connection_to
from qarig.kernel_testing.stores.reset import SERVER_SETTINGS
from qarig.kernel_testing.stores.wal import FLUSH, CatalogWatch, records


@pytest.fixture
def quiet_server():
    with throwaway_postgres(settings=SERVER_SETTINGS) as server:
        yield server.url


async def test_a_catalog_write_is_seen_wherever_it_falls_in_the_log(quiet_server):
    chance, cleared = random.Random(1), 0
    async with connection_to(quiet_server) as connection:
        await connection.execute("create table t (n integer); set synchronous_commit = off")
        watch = await CatalogWatch.start(connection)

        async def untouched():
            return await watch.untouched(connection, await connection.fetchval(f"select {FLUSH}"))

        for number in range(600):
            rows = f"insert into t select generate_series(1, {chance.randint(1, 150)})"
            await connection.execute(rows)
            cleared += await untouched()
            # One record for a catalog, and no index that would give it a second chance.
            await connection.execute(
                f"{rows}; update information_schema.sql_parts set comments = {number} "
                f"where feature_id = '1'; {rows}"
            )
            assert not await untouched()
    assert cleared > 550  # the others crossed into a new file


def page(address, body, *, long=False):
    return struct.pack("<2xH4xQ", 2 * long, address).ljust(40 if long else 24, b"h") + body


def test_page_headers_and_what_came_before_are_cut_out():
    pages = page(0, b"a" * 8150 + b"bc", long=True) + page(8192, b"de")
    assert records(pages, 8190) == b"bcde"
    assert records(pages, 0) == b"a" * 8150 + b"bcde"


def test_pages_from_another_place_are_not_trusted():
    assert records(page(0, b"a"), 8192) is None
