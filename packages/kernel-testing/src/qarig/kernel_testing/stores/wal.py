"""Shows from the server's write-ahead log that a database's catalogs were left alone.

A test logs a few kilobytes, and the catalogs hold 20,000 rows. Each change to a catalog logs a
record that names its file as three numbers: tablespace, database and relation. We search the
bytes for those and parse no record, so a chance match costs a scan and hides nothing.
"""

import struct
from typing import Any, Self

_PAGE = 8192
_PAGE_HEADER = struct.Struct("<2xH4xQ")  # its flags, and its own place in the log
_STARTS_A_FILE = 0x0002
_MOST_BYTES = 1 << 20

FLUSH = """(select pg_logical_emit_message(true, 'qarig', '')
            from set_config('synchronous_commit', 'local', true))"""
"""An SQL expression for the log's end. Once it commits, all before that is in the log's files."""

_FACTS = """
select dattablespace, oid, pg_current_wal_insert_lsn(),
       pg_size_bytes(current_setting('wal_segment_size')),
       array(select relfilenode from pg_class where oid >= 16384)
from pg_database where datname = current_database()
"""
_READ = "select pg_read_binary_file('pg_wal/' || pg_walfile_name($1), $2, $3, true)"


def records(pages: bytes, since: int) -> bytes | None:
    """The log from `since` on, without page headers. `None` if these are not its pages."""
    first, bodies = since - since % _PAGE, []
    for offset in range(0, len(pages), _PAGE):
        flags, address = _PAGE_HEADER.unpack_from(pages, offset)
        if address != first + offset:
            return None  # another byte order or page size, or encrypted
        header = 40 if flags & _STARTS_A_FILE else 24
        bodies.append(pages[max(offset + header, since - first) : offset + _PAGE])
    return b"".join(bodies)


class CatalogWatch:
    def __init__(
        self, tablespace: int, database: int, since: int, file_size: int, users_files: list[int]
    ) -> None:
        self._database = struct.pack("<II", tablespace, database)
        self._users_files = {struct.pack("<I", number) for number in users_files}
        self._since, self._file_size = since, file_size

    @classmethod
    async def start(cls, connection: Any) -> Self:
        return cls(*await connection.fetchrow(_FACTS))

    async def untouched(self, connection: Any, end: int) -> bool:
        """Whether only the user's relations were written since the last call. False in doubt."""
        since, self._since = self._since, end
        first = since - since % _PAGE
        if since // self._file_size != end // self._file_size or end - first > _MOST_BYTES:
            return False
        pages = await connection.fetchval(_READ, end, first % self._file_size, end - first)
        if len(pages or b"") != end - first or (logged := records(pages, since)) is None:
            return False
        at = -1
        while (at := logged.find(self._database, at + 1)) >= 0:
            if logged[at + 8 : at + 12] not in self._users_files:
                return False
        return True
