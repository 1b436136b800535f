"""The sanitizer for `logging`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from qarig.core.sanitize.sanitizer import Sanitizer, current_sanitizer

_STANDARD_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def _extras(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}


def _message(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except (TypeError, ValueError, KeyError):
        # `logging` would print the raw arguments to stderr.
        return f"{record.msg} {record.args}"


def _traceback(record: logging.LogRecord) -> str:
    if record.exc_info:
        return logging.Formatter().formatException(record.exc_info)
    return record.exc_text or ""


class SanitizingFilter(logging.Filter):
    """Redacts a record's message, traceback and extra fields.

    Add it to a handler: a logger's filters do not see the records of its children.
    """

    def __init__(self, sanitizer: Sanitizer | None = None) -> None:
        super().__init__()
        self._sanitizer = sanitizer

    def filter(self, record: logging.LogRecord) -> bool:
        sanitizer = self._sanitizer or current_sanitizer()
        record.msg, record.args = sanitizer.redact(_message(record)), None
        record.exc_text, record.exc_info = sanitizer.redact(_traceback(record)) or None, None
        record.stack_info = record.stack_info and sanitizer.redact(record.stack_info)
        vars(record).update(sanitizer.value(_extras(record), cut=False))
        return True


@contextmanager
def assert_never_logged(*secrets: str) -> Iterator[None]:
    """Fail if any logger emits one of the secrets, in any encoding, inside the block.

    Records are judged when the block ends, so what a `SanitizingFilter` removed does not count.
    """
    if not secrets or not all(secret.strip() for secret in secrets):
        raise ValueError("assert_never_logged needs at least one secret, and no empty one")
    detector = Sanitizer(secrets=secrets)
    records: list[logging.LogRecord] = []
    make_record = logging.getLogRecordFactory()

    # A factory sees the records of loggers that do not propagate, which a root handler would miss.
    def keep(*args: object, **kwargs: object) -> logging.LogRecord:
        records.append(make_record(*args, **kwargs))
        return records[-1]

    logging.setLogRecordFactory(keep)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)
    for record in records:
        text = f"{_message(record)}\n{_traceback(record)}\n{record.stack_info}\n{_extras(record)}"
        if detector.leaks(text):
            raise AssertionError(
                f"a secret reached logger {record.name!r} at {record.filename}:{record.lineno}: "
                f"{detector.redact(_message(record))}"
            )
