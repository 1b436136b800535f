"""`qa plugins`."""

import json
import logging
import os
import re
import secrets
import sys
from collections import ChainMap
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import RootModel

from qarig.core import Policy, UsageError, read_document, read_text
from qarig.core.documents.reading import DEEPEST, nests_too_deep
from qarig.core.reports.terminal import say
from qarig.core.running.command import command_of, explicit_flags, run_until_signal
from qarig.core.running.config import Config
from qarig.core.sanitize import excerpt
from qarig.plugin_platform.authoring.scaffold import write_plugin
from qarig.plugin_platform.errors import PluginError
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.packages.discovery import load_package, package_folder, packages_in
from qarig.plugin_platform.packages.parsing import manifest_schema
from qarig.plugin_platform.packages.schemas import as_json
from qarig.plugin_platform.platform.platform import Platform
from qarig.plugin_platform.static.gate import run_gate
from qarig.plugin_platform.suite import SUITE
from qarig.plugin_platform.workers.worker import Worker

app = typer.Typer(no_args_is_help=True, help="Check, call, create and serve plugin packages.")

_TOKEN_VARIABLE = "QA_PLUGINS_TOKEN"
_SHOWN_OUTPUT = 64 << 10
# Valid in JSON as they are, but a terminal or a CI runner acts on them.
_ESCAPED = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]|#(?=#[a-zA-Z]*\\[)")


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


AllowHosts = Annotated[list[str] | None, _flag("--allow-host", "HOST", "Let plugins reach it.")]
AllowInstalls = Annotated[
    bool, typer.Option("--allow-installs", help="Let uv install dependencies.")
]
Platforms = Annotated[list[Path] | None, _flag("--platform", "DIR", "The platform's own code.")]
Forbid = Annotated[list[str] | None, _flag("--forbid", "GLOB", "A symbol that it must not hold.")]
Public = Annotated[list[str] | None, _flag("--public", "MODULE", "One that plugins may import.")]
PolicyFile = Annotated[Path | None, _flag("--policy", "FILE", "A TOML or JSON policy.")]
ConfigFile = Annotated[Path | None, _flag("--config", "FILE", "Instead of qa.toml.")]
Dictionaries = Annotated[Path | None, _flag("--dictionaries", "FILE", "Lists of items, by key.")]


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), style="yellow", err=True)


def _host(
    config: Path | None,
    policy: Path | None,
    hosts: list[str] | None,
    dictionaries: Path | None,
    installs: bool,
) -> Host:
    """Declared keys come from the environment, or else from `[plugins.config]`."""
    logging.getLogger("qarig.plugin_platform").handlers = [_Say()]
    loaded = Config.load(config)
    settings = loaded.settings(SUITE, explicit_flags({"allow_hosts": hosts}))
    policy = loaded.options(explicit_flags({"policy": policy})).policy
    tables = RootModel[dict[str, list[dict[str, Any]]]]
    return Host(
        config=ChainMap[str, Any](os.environ, settings.config),
        dictionaries=read_document(dictionaries).parse(tables).root if dictionaries else {},
        policy=Policy.load(policy) if policy else Policy(),
        allow_hosts=settings.allow_hosts,
        allow_installs=installs or settings.allow_installs,
    )


def _parse_input(text: str) -> Any:
    if text == "-" or text.startswith("@"):
        text = read_text(Path(text[1:] or "/dev/stdin"))
    too_deep = UsageError(f"--input is nested deeper than the limit of {DEEPEST} levels")
    try:
        value = json.loads(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise UsageError(f"--input is not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep from None
    if nests_too_deep(value):
        raise too_deep
    return value


def _print_json(value: object, *, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    safe = _ESCAPED.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    try:
        sys.stdout.buffer.write(safe.encode() + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        # Python flushes once more at its exit, and that would change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


async def _call_once(worker: Worker, name: str, payload: Any) -> Any:
    manifest = worker.descriptor.manifest
    operations = {spec.key for spec in manifest.operations}
    async with worker:
        if name in {spec.key for spec in manifest.tasks} - operations:
            return await worker.run_task(name)
        if name in {spec.key for spec in manifest.events} - operations:
            return await worker.deliver(name, payload)
        return await worker.call(name, payload)


app.command("check")(command_of(SUITE))


@app.command()
def call(
    dir: Annotated[Path, typer.Argument(metavar="DIR", help="The package.")],
    operation: Annotated[
        str, typer.Argument(metavar="OPERATION", help="A key or alias; or a task's or event's key.")
    ],
    input: Annotated[str, _flag("--input", "JSON", "Or @FILE, or - for stdin.")] = "{}",
    storage: Annotated[Path | None, _flag("--storage", "DIR", "Keep its files here.")] = None,
    allow_hosts: AllowHosts = None,
    dictionaries: Dictionaries = None,
    policy: PolicyFile = None,
    config: ConfigFile = None,
    allow_installs: AllowInstalls = False,
) -> None:
    """Call one operation, and print its result as JSON. Bytes are printed as base64."""
    payload, host = (
        _parse_input(input),
        _host(config, policy, allow_hosts, dictionaries, allow_installs),
    )
    worker = Worker(load_package(package_folder(dir)), host=host, storage=storage)
    try:
        result = run_until_signal(_call_once(worker, operation, payload))
    except PluginError as error:
        if os.environ.get("QA_DEBUG"):
            say(error.details.get("traceback", ""), err=True)
        raise
    finally:
        if printed := excerpt(worker.output, _SHOWN_OUTPUT, end=True).rstrip():
            say(printed, style="dim", err=True)
    _print_json(as_json(result))


@app.command()
def new(
    dir: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write.")],
    key: Annotated[str | None, _flag("--key", "KEY", "If not the folder's name.")] = None,
) -> None:
    """Write a working plugin with a test."""
    for path in write_plugin(dir, key):
        say(f"wrote {path}")
    say(f"Next: qa plugins call {dir} greet; qa plugins check {dir}; pytest {dir}")


@app.command()
def gate(
    platform: Platforms = None,
    plugins: Annotated[Path | None, _flag("--plugins", "DIR", "The folder of packages.")] = None,
    forbid: Forbid = None,
    public: Public = None,
    config: ConfigFile = None,
) -> None:
    """Fail where a platform knows its plugins, or a plugin reaches past its package."""
    flags = {"dir": plugins, "platform": platform, "forbid": forbid, "public": public}
    chosen = Config.load(config).settings(SUITE, explicit_flags(flags))
    if not chosen.dir or not chosen.platform:
        raise UsageError("the gate needs --platform DIR and --plugins DIR")
    packages, rejected = packages_in(chosen.dir)
    found = run_gate(packages, platform=chosen.platform, forbid=chosen.forbid, public=chosen.public)
    for breach in found:
        say(str(breach))
    if rejected:
        raise UsageError("\n".join(str(error) for _, error in rejected))
    say(f"breaches: {len(found)}; plugins: {len(packages)}", style="red" if found else "green")
    raise typer.Exit(1 if found else 0)


@app.command()
def serve(
    roots: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders of packages.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    state: Annotated[Path, _flag("--state", "DIR", "Records and storage.")] = Path(".qa/plugins"),
    allow_hosts: AllowHosts = None,
    dictionaries: Dictionaries = None,
    policy: PolicyFile = None,
    config: ConfigFile = None,
    allow_installs: AllowInstalls = False,
) -> None:
    """Run plugins behind an admin API. Its token is QA_PLUGINS_TOKEN, or is made and saved."""
    from qarig.plugin_platform.platform.serving import serve

    for root in roots:
        if not root.is_dir() or (root / "plugin.json").exists():
            raise UsageError(f"{root} is not a folder that holds packages")
    host = _host(config, policy, allow_hosts, dictionaries, allow_installs)
    token = os.environ.get(_TOKEN_VARIABLE, "").strip() or _saved_token(state / "token")
    run_until_signal(serve(Platform(*roots, state=state, host=host), port=port, token=token))


def _saved_token(path: Path) -> str:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
            path.write_text(secrets.token_urlsafe(32))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    say(f"{_TOKEN_VARIABLE} is not set, so the bearer token is the one in {path}", err=True)
    return read_text(path).strip()


@app.command()
def schema() -> None:
    """Print the JSON Schema of plugin.json."""
    _print_json(manifest_schema(), indent=2)
