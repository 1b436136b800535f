"""Tells whose transcript a file is, by the shape of its records."""

from collections.abc import Container, Iterable
from typing import Literal

from qarig.wire_log.clients.claude_code import is_claude_code
from qarig.wire_log.clients.codex import is_codex
from qarig.wire_log.codec import Record
from qarig.wire_log.replay.branches import SWITCH
from qarig.wire_log.replay.kimi_cli import is_cli_record
from qarig.wire_log.replay.rules import RULES

Format = Literal["wire", "Claude Code", "Codex", "unknown"]


def _is_wire(record: Record, own_types: Container[str]) -> bool:
    if not isinstance(kind := record.get("type"), str):
        return is_cli_record(record) and "type" in record["message"]
    is_header = kind == "metadata" and "protocol_version" in record
    return is_header or kind in RULES or kind in own_types or kind in (SWITCH, "turn.prompt")


def format_of(records: Iterable[Record], own_types: Container[str] = ()) -> Format:
    """The first record that only one format has decides. No records make an empty wire log."""
    found: Format = "wire"
    for record in records:
        if _is_wire(record, own_types):
            return "wire"
        if is_claude_code(record):
            return "Claude Code"
        if is_codex(record):
            return "Codex"
        found = "unknown"
    return found
