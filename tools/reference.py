"""Writes the reference pages from the code. A test fails while one is out of date."""

import inspect
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from api import ROOT, api_page
from faults import faults_page, frameworks_page
from markdown_table import table

from qarig.cli.dispatch import load_command
from qarig.core import Policy, Report, RunOptions, Section, registry
from qarig.core.documents.field_docs import field_docs
from qarig.core.documents.sections import leaf_types
from qarig.core.running.command import shared_flags
from qarig.core.suites.flags import flags_of

NOTE = "Generated from the code by `tools/run python tools/reference.py`."
SHARED = set(inspect.signature(shared_flags).parameters)


def checks_page() -> str:
    text = (
        f"# Checks\n\n{NOTE} A `must` fails the run, and a `should` warns. An id that starts with "
    )
    text += "`*` exists in each dialect that is named beside it, such as `chat.text.reply`.\n"
    for name in registry.suites():
        grouped: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for check in (catalog := registry.load_suite(name).catalog()):
            key = check.id.replace(check.variant, "*", 1) if check.variant else check.id
            grouped[key, check.level, check.doc] += filter(None, [check.variant])
        variants = {check.variant for check in catalog} - {None}
        rows = [
            [
                f"`{key}` {'all' if where and set(where) == variants else ', '.join(where)}",
                level,
                doc,
            ]
            for (key, level, doc), where in sorted(grouped.items())
        ]
        text += f"\n## {name}\n\n{table('Check, Level, What breaks', rows)}"
    return text


def commands() -> Iterator[tuple[str, Any]]:
    for name in sorted(registry.commands()):
        command = load_command(name)
        inner = getattr(command, "commands", None) or {"": command}
        yield from ((f"qa {name} {word}".strip(), each) for word, each in inner.items())


def flag_rows(parameters: list[Any]) -> list[list[str]]:
    def shown(p: Any) -> str:
        if not p.opts[0].startswith("-"):
            return p.name.upper()
        return p.opts[0] if p.is_flag else f"{p.opts[0]} {p.metavar or 'VALUE'}"

    return [[f"`{shown(p)}`", getattr(p, "help", "") or ""] for p in parameters]


def key_docs(model: type[Section]) -> dict[str, str]:
    """The docstring under each key, or else its flag's help."""
    return {key: flag.help for key, flag in flags_of(model).items()} | field_docs(model)


def key_rows(model: type[Section], prefix: str = "") -> list[list[str]]:
    rows, docs = [], key_docs(model)
    for name, field in model.model_fields.items():
        default = field.default
        plain = isinstance(default, str | int | float)
        shown = f"`{json.dumps(default)}`" if plain else ""
        rows.append([f"`{prefix}{name}`", shown, docs.get(name, "")])
        for leaf in leaf_types(field.annotation):
            if isinstance(leaf, type) and issubclass(leaf, Section):
                rows += key_rows(leaf, f"{prefix}{name}.")
    return rows


def commands_page() -> str:
    text, shared = "", []
    for name, command in commands():
        is_suite = {p.name for p in command.params} >= SHARED
        own = [p for p in command.params if not (is_suite and p.name in SHARED)]
        shared = [p for p in command.params if p not in own] or shared
        text += f"\n## `{name}`\n\n{' '.join((command.help or '').split())}"
        text += " It also takes the flags of every suite.\n" if is_suite else "\n"
        text += f"\n{table('Argument, Meaning', flag_rows(own))}" if own else ""
    flags = table("Flag, Meaning", flag_rows(shared))
    return f"# Commands\n\n{NOTE}\n\n## Flags of every suite\n\n{flags}{text}"


def config_page() -> str:
    models: dict[str, type[Section]] = {"The top level": RunOptions}
    models |= {f"`[{name}]`": registry.load_suite(name).settings for name in registry.suites()}
    models["A policy file"] = Policy
    text = f"# Config keys\n\n{NOTE} [Running suites](running.md) says where they are read from.\n"
    for title, model in models.items():
        text += f"\n## {title}\n\n{table('Key, Default, Meaning', key_rows(model))}"
    return text


def generated() -> dict[Path, str]:
    return {
        ROOT / "docs/agent-frameworks.md": frameworks_page(NOTE),
        ROOT / "docs/faults-found.md": faults_page(NOTE),
        ROOT / "docs/api.md": api_page(NOTE),
        ROOT / "docs/checks.md": checks_page(),
        ROOT / "docs/commands.md": commands_page(),
        ROOT / "docs/config.md": config_page(),
        ROOT / "docs/report.schema.json": json.dumps(Report.json_schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content, "utf-8")
