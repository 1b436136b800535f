"""What the log and its readers raise."""

from qarig.core.errors import QarigError, UsageError


class RecordError(UsageError, ValueError):
    """A record that cannot be stored exactly, or lacks what its type needs. Nothing was logged."""


class LogNameError(UsageError, ValueError):
    """A scope or key that is no plain name below the root."""


class LogVersionError(UsageError):
    """A log that says it needs a newer reader."""


class LogClosedError(QarigError):
    """A write to a log that was closed."""


class StorageError(QarigError):
    """The storage failed. The records are still pending, so `flush` can be called again."""

    def __init__(self, message: str, *, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno


class LogLockedError(StorageError):
    """Another writer holds this log."""
