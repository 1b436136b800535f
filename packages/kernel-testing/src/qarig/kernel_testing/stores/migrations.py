"""What builds a template database, and the fingerprint under which it is cached."""

import asyncio
import hashlib
import inspect
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import asyncpg

from qarig.core import CannotRunError, UsageError, read_text
from qarig.core.waiting import OverdueError, finish_within
from qarig.kernel_testing.stores.connections import connection_to
from qarig.kernel_testing.stores.statements import batches

_UNDO_FILE = re.compile(r"(?:.*[._-])?down\.sql|U\d.*__.*", re.IGNORECASE)
_UNDO_SECTION = re.compile(r"^--\s*(?:migrate:|\+goose |\+migrate )down\b", re.I | re.M)
_NEEDS_PSQL = re.compile(r"^COPY .* FROM stdin;|^\\(?:restrict|connect|i|set) ", re.I | re.M)


def _natural(path: Path) -> list[tuple[int, str]]:
    """`2_x` comes before `10_x`."""
    pieces = re.findall(r"\d+|\D+", path.as_posix().lower())
    return [(int(piece), "") if piece.isdecimal() else (-1, piece) for piece in pieces]


def _files(paths: Iterable[str | Path], wanted: Callable[[Path], bool]) -> list[Path]:
    found: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise UsageError(f"the migrations name {path}, which does not exist")
        inside = [
            file
            for file in path.rglob("*")
            if file.is_file()
            and not any(p.startswith((".", "__pycache__")) for p in file.relative_to(path).parts)
        ]
        found += sorted(filter(wanted, inside), key=_natural) if path.is_dir() else [path]
    return found


def _digest(parts: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:24]


def _contents(paths: Sequence[str | Path]) -> list[str | bytes]:
    return [part for file in _files(paths, bool) for part in (file.name, file.read_bytes())]


async def _execute(url: str, file: Path, script: str) -> None:
    # A connection each, so that one file's `SET` does not reach the next.
    async with connection_to(url) as connection:
        for offset, sql in batches(script):
            try:
                await connection.execute(sql)
            except asyncpg.PostgresError as error:
                start = len(sql) - len(sql.lstrip()) + 1 if offset else 0
                before = script[: offset + int(error.position or start)]
                line = f":{len(before.split(chr(10)))}" if before else ""
                raise CannotRunError(f"the migration {file}{line} failed: {error}") from None


def _as_the_app_spells_it(url: str) -> str:
    """`qa_database_env` may have set `DATABASE_URL` to this database, with another scheme."""
    given = os.environ.get("DATABASE_URL", "")
    return given if urlsplit(url).path in given else url


@dataclass(frozen=True)
class Migrations:
    """Make one with `sql`, `command` or `function`."""

    _apply: Callable[[str], Awaitable[None]]
    fingerprint: str
    lasting: bool
    """The fingerprint covers all that they read, so their template may serve later runs too."""

    @classmethod
    def sql(cls, *paths: str | Path) -> Self:
        """SQL files, or folders of them in natural order. Down migrations are left out."""
        files = _files(
            paths,
            lambda file: file.suffix.lower() == ".sql" and not _UNDO_FILE.fullmatch(file.name),
        )
        if not files:
            raise UsageError(f"there is no .sql file in {', '.join(map(str, paths)) or 'nothing'}")
        scripts = [(file, _UNDO_SECTION.split(read_text(file))[0]) for file in files]
        for file, script in scripts:
            if "\0" in script:
                line = script.count("\n", 0, script.index("\0")) + 1
                raise UsageError(f"{file}:{line}: SQL cannot hold a NUL character")
            if match := _NEEDS_PSQL.search(script):
                line = script.count("\n", 0, match.start()) + 1
                raise UsageError(
                    f"{file}:{line}: only psql can run this line; use a command such as "
                    f'psql -v ON_ERROR_STOP=1 -f {file.name} "$DATABASE_URL"'
                )

        async def apply(url: str) -> None:
            for file, script in scripts:
                await _execute(url, file, script)

        return cls(apply, _digest(["sql", *(script for _, script in scripts)]), lasting=True)

    @classmethod
    def command(
        cls,
        command: str,
        *,
        files: Sequence[str | Path] = (),
        cwd: Path | None = None,
        env: dict[str, str] | None = None,
        timeout: float = 300.0,
    ) -> Self:
        """A shell command that gets `DATABASE_URL`, such as `alembic upgrade head`.

        Name the `files` and folders that it reads to keep its template between runs. A value in
        `env` may hold `{DATABASE_URL}`.
        """
        # Here, so that a suite with SQL files does not wait for pydantic.
        from qarig.core.processes.apps import AppSettings, launch

        settings = AppSettings(start=command, cwd=cwd, env=env or {})

        async def apply(url: str) -> None:
            stores = {"DATABASE_URL": _as_the_app_spells_it(url)}
            async with launch(settings, stores, port=0, name="the migration") as run:
                if status := await asyncio.to_thread(run.wait, timeout=timeout):
                    raise CannotRunError(
                        f"the migration `{command}` exited with status {status}:\n{run.tail()}"
                    )

        parts = ["command", command, repr(env), *(_contents(files) if files else [str(cwd)])]
        return cls(apply, _digest(parts), lasting=bool(files))

    @classmethod
    def function(
        cls,
        function: Callable[[str], object],
        *,
        files: Sequence[str | Path] = (),
        timeout: float = 300.0,
    ) -> Self:
        """A sync or async function of the DSN. `files` are as for `command`."""
        name = getattr(function, "__qualname__", type(function).__name__)

        async def call(url: str) -> None:
            # In a thread, where a sync function may run an event loop of its own.
            if inspect.isawaitable(result := await asyncio.to_thread(function, url)):
                await result

        async def apply(url: str) -> None:
            try:
                await finish_within(call(url), timeout)
            except OverdueError:
                raise CannotRunError(f"the migration {name} took over {timeout:g} s") from None
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise CannotRunError(f"the migration {name} failed: {cause}") from error

        return cls(apply, _digest([*_identity(function), *_contents(files)]), lasting=bool(files))


def _identity(function: Callable[[str], object]) -> list[str]:
    """A function's source and the values that it closes over; any other callable's `repr`."""
    if not inspect.isfunction(function):
        return [repr(function)]
    try:
        source = inspect.getsource(function)
    except OSError:
        return [repr(function)]
    bound = (inspect.getclosurevars(function).nonlocals, function.__defaults__)
    # Two lambdas on one line have the same source, but not the same constants and names.
    constants = [c for c in function.__code__.co_consts if isinstance(c, str | int | tuple)]
    return [function.__module__, source, repr((bound, constants, function.__code__.co_names))]
