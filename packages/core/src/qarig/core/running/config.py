"""Flags beat `QA_*` variables, which beat `qa.toml` or `[tool.qa]`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from qarig.core.documents.reading import Document, dotted, problems, read_document
from qarig.core.documents.sections import Section, leaf_types, normalize_key
from qarig.core.errors import UsageError, suggest
from qarig.core.registry import known_suites
from qarig.core.reports.terminal import say
from qarig.core.suites.flags import flags_of
from qarig.core.suites.options import RunOptions
from qarig.core.suites.suite import Suite

S = TypeVar("S", bound=Section)


def _anchored(model: type[Section], data: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """The table under its fields' names, with paths taken from the folder of its file."""

    def anchor(value: Any, leaves: list[Any]) -> Any:
        if isinstance(value, list):
            return [anchor(item, leaves) for item in value]
        if isinstance(value, str) and Path in leaves and str not in leaves:
            return base / Path(value).expanduser()
        tables = [leaf for leaf in leaves if isinstance(leaf, type) and issubclass(leaf, Section)]
        return _anchored(tables[0], value, base) if tables and isinstance(value, dict) else value

    result: dict[str, Any] = {}
    for key, value in data.items():
        name = model.field_for(key)
        if name is None or name in result:
            result[key if key not in result else key.upper()] = value
        else:
            result[name] = anchor(value, list(leaf_types(model.model_fields[name].annotation)))
    return result


def variable_prefix(*section: str) -> str:
    return "_".join(["QA", *section, ""]).upper().replace("-", "_")


def _refuse_empty_target(suite: str, keys: set[str], layers: Sequence[Mapping[Any, Any]]) -> None:
    """An unset `"$URL"` in CI must not fall back on another target, and pass."""

    def is_blank(value: object) -> bool:
        if isinstance(value, list | tuple):
            return any(map(is_blank, value))
        return isinstance(value, str) and not value.strip()

    in_file, variables, flags = ({k: v for k, v in x.items() if k in keys} for x in layers)
    # CI defines variables that it has no value for, which is harmless beside a real target.
    real = any(v and not is_blank(v) for v in (*in_file.values(), *variables.values()))
    for key, value in flags.items() or ([] if real else [*in_file.items(), *variables.items()]):
        if is_blank(value):
            raise UsageError(f"the target of {suite} is empty ({key}); is a variable unset?")


def _from_environment(model: type[Section], prefix: str) -> dict[str, Any]:
    """A list or a table is written as JSON."""
    found: dict[str, Any] = {}
    for name in model.model_fields:
        if text := os.environ.get(f"{prefix}{name.upper()}", "").strip():
            try:
                found[name] = json.loads(text) if text[0] in "[{" else text
            except ValueError:
                found[name] = text
    return found


@dataclass(frozen=True)
class Config:
    document: Document | None
    data: Mapping[str, Any]
    at: Sequence[str] = ()

    @classmethod
    def empty(cls) -> "Config":
        return cls(None, {})

    @classmethod
    def load(cls, path: Path | None = None) -> "Config":
        """The given file, `QA_CONFIG`, or the nearest one up to the root of the repository."""
        if path := path or (Path(named) if (named := os.environ.get("QA_CONFIG")) else None):
            return cls._read(path.expanduser())
        for folder in (Path.cwd(), *Path.cwd().parents):
            for name in ("qa.toml", "pyproject.toml"):
                candidate = Path(os.path.relpath(folder / name))
                if candidate.is_file() and ((config := cls._read(candidate)).data or not config.at):
                    return config
            if (folder / ".git").exists():
                break
        return cls.empty()

    @classmethod
    def _read(cls, path: Path) -> "Config":
        document = read_document(path)
        tools = document.data.get("tool") if isinstance(document.data, dict) else None
        if isinstance(tools, dict) and "qarig" in tools:
            problem = "this table is not read; did you mean [tool.qa]?"
            say(f"qa: {document.describe(['tool', 'qarig'], problem)}", style="yellow", err=True)
        at = ("tool", "qa") if path.name == "pyproject.toml" or "tool" in document.data else ()
        data = document.data
        for key in at:
            data = data.get(key, {}) if isinstance(data, dict) else data
        if not isinstance(data, dict):
            raise UsageError(document.describe(at, "expected a table of settings"))
        suites = {normalize_key(name) for name in known_suites()}
        for key, value in data.items():
            if normalize_key(key) in suites and not isinstance(value, dict):
                raise UsageError(document.describe([*at, key], f"expected a table: [{key}]"))
            if normalize_key(key) not in suites and not RunOptions.field_for(key):
                hint = suggest(key, [*known_suites(), *RunOptions.model_fields])
                raise UsageError(document.describe([*at, key], f"unknown key {key!r}; {hint}"))
        return cls(document, data, at)

    @property
    def root(self) -> Path:
        """The project's folder: that of the config file, or else the current one."""
        return (self.document.path.parent if self.document else Path()).absolute()

    def table(self, suite: str) -> Mapping[str, Any] | None:
        return next(
            (
                value
                for key, value in self.data.items()
                if normalize_key(key) == normalize_key(suite)
            ),
            None,
        )

    def options(self, flags: Mapping[str, Any]) -> RunOptions:
        top = {key: value for key, value in self.data.items() if RunOptions.field_for(key)}
        return self._merge(RunOptions, [], top, flags, ())

    def settings(self, suite: Suite[S, Any], flags: Mapping[str, Any]) -> S:
        table = self.table(suite.name) or {}
        groups = [
            [key for keys in group for key in ([keys] if isinstance(keys, str) else keys)]
            for group in (*suite.exclusive_keys, *suite.rivals)
        ]
        positional = (key for key, flag in flags_of(suite.settings).items() if flag.argument)
        targets = {"start", *positional, *suite.target_keys, *(k for g in groups for k in g)}
        prefix = variable_prefix(suite.name)
        given = {key: os.environ.get(f"{prefix}{key.upper()}") for key in targets}
        layers = [{suite.settings.field_for(k): v for k, v in x.items()} for x in (table, flags)]
        _refuse_empty_target(suite.name, targets, [layers[0], given, layers[1]])
        return self._merge(suite.settings, [suite.name], table, flags, groups, suite.target_keys)

    def _merge(
        self,
        model: type[S],
        section: list[str],
        table: Mapping[str, Any],
        flags: Mapping[str, Any],
        exclusive: Sequence[Sequence[str]],
        target_keys: Sequence[str] = (),
    ) -> S:
        prefix = variable_prefix(*section)
        variables = _from_environment(model, prefix)
        merged = _anchored(model, table, self.root)
        started = {"start", *target_keys}
        if started & set(merged) and "cwd" in model.model_fields and not started & set(flags):
            merged.setdefault("cwd", self.root)
        for layer in (variables, flags):
            hidden = {key for group in exclusive if set(group) & set(layer) for key in group}
            merged = {key: value for key, value in merged.items() if key not in hidden}
            merged |= _anchored(model, layer, Path())
        try:
            return model.model_validate(merged)
        except ValidationError as error:
            lines = []
            for place, text in problems(error):
                key = str(place[0]) if place else ""
                if key in variables and key not in flags:
                    lines.append(f"{prefix}{key.upper()}: {text}")
                elif self.document and key not in flags and (key or not flags):
                    lines.append(self.document.describe([*self.at, *section, *place], text))
                else:
                    lines.append(f"{dotted(place)}: {text}" if place else text)
            raise UsageError("\n".join(lines)) from None
