"""Removes secrets, private paths and forbidden terms from evidence."""

from qarig.core.sanitize.excerpts import excerpt
from qarig.core.sanitize.logs import SanitizingFilter, assert_never_logged
from qarig.core.sanitize.rules import REDACTED
from qarig.core.sanitize.sanitizer import Sanitizer, current_sanitizer, register_secret
from qarig.core.sanitize.stream import RedactingStream

__all__ = [
    "REDACTED",
    "RedactingStream",
    "Sanitizer",
    "SanitizingFilter",
    "assert_never_logged",
    "current_sanitizer",
    "excerpt",
    "register_secret",
]
