"""Makes the app's own pools connect anew, after we had to end their connections.

Only a library that the app has imported is touched, and only through its documented API.
"""

import importlib
import sys
from typing import Any

_DRIVERS = ("psycopg", "pg8000", "sqlalchemy.dialects.postgresql")


class AppPools:
    def __init__(self) -> None:
        self._generation = 0
        self._listeners = {"connect": self._stamp, "checkout": self._refuse_stale}
        self._events: Any = None

    def expire(self) -> None:
        self._generation += 1
        if (pools := sys.modules.get("sqlalchemy.pool")) and not self._events:
            self._events = importlib.import_module("sqlalchemy.event")
            for name, listener in self._listeners.items():
                self._events.listen(pools.Pool, name, listener)
        if django := sys.modules.get("django.db"):
            for connection in django.connections.all(initialized_only=True):
                if connection.vendor == "postgresql":
                    connection.close()

    def close(self) -> None:
        for name, listener in self._listeners.items() if self._events else ():
            self._events.remove(sys.modules["sqlalchemy.pool"].Pool, name, listener)

    def _stamp(self, _: object, record: Any) -> None:
        record.info[self] = self._generation

    def _refuse_stale(self, connection: object, record: Any, _: object) -> None:
        is_postgres = any(k.__module__.startswith(_DRIVERS) for k in type(connection).__mro__)
        if is_postgres and record.info.get(self) != self._generation:
            raise sys.modules["sqlalchemy.exc"].DisconnectionError("the database was replaced")
