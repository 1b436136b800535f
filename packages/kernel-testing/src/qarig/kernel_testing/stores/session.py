"""A server session that outlives a test, since a new one costs more than most tests do.

Each test gets a psycopg object of its own around it, so nothing stays on the client's side.
"""

import contextlib
import select
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psycopg
    from psycopg.pq.abc import PGconn

_ANSWER_MS = 5000


class KeptSession:
    def __init__(self) -> None:
        self._idle: PGconn | None = None

    @property
    def pid(self) -> int:
        """The server process of the session while no test has it, and else 0."""
        return self._idle.backend_pid if self._idle else 0

    @contextlib.contextmanager
    def lend(self, url: str) -> Iterator["psycopg.Connection"]:
        import psycopg

        # Once more, since the server may have ended it meanwhile.
        if self._idle and _wipe(self._idle):
            connection, self._idle = psycopg.Connection(self._idle), None
        else:
            self.close()
            connection = psycopg.connect(url, connect_timeout=20)
        try:
            yield connection
        finally:
            if _wipe(connection.pgconn):
                # A reference that outlives the test then finds its connection closed.
                self._idle, connection.pgconn = connection.pgconn, _no_session()
            connection.close()

    def close(self) -> None:
        if self._idle:
            self._idle.finish()
            self._idle = None


def _wipe(session: "PGconn") -> bool:
    """Roll back, and forget settings, locks, cursors and statements. False in any doubt."""
    from psycopg import OperationalError, pq

    try:
        ended = session.transaction_status == pq.TransactionStatus.IDLE or _run(session, b"abort")
        return ended and _run(session, b"discard all") and session.notifies() is None
    except OperationalError:
        return False  # closed, or left in the middle of a command


def _run(session: "PGconn", command: bytes) -> bool:
    from psycopg import pq

    answer = select.poll()
    answer.register(session.socket, select.POLLIN)
    session.send_query(command)
    while session.is_busy():
        if not answer.poll(_ANSWER_MS):
            return False
        session.consume_input()
    return [r.status for r in iter(session.get_result, None)] == [pq.ExecStatus.COMMAND_OK]


def _no_session() -> "PGconn":
    from psycopg import pq

    return pq.PGconn.connect_start(b"=")  # libpq refuses it unparsed, and contacts nobody
