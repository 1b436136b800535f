"""Small packages for the self-test: each is one healthy plugin with one thing changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent, indent
from typing import Any

import orjson

_MANIFEST = {
    "key": "specimen-one",
    "version": "1.0.0",
    "entry": "main.py",
    "permissions": ["plugin.config.read", "plugin.storage.read", "plugin.storage.write"],
    "runtime": {"timeoutMs": 20_000, "memoryMb": 64, "maxConcurrency": 1, "configKeys": ["WORD"]},
}
_OPERATION = {
    "key": "specimen.run",
    "handlerName": "run",
    "timeoutMs": 20_000,
    "inputSchema": {"type": "object", "properties": {"count": {"type": "integer"}}},
    "outputSchema": {"type": "object", "required": ["ok"]},
}
_ENTRY = """\
import asyncio, os, subprocess, sys, threading, time

class Healthy:
    def __init__(self, options):
        self.options, self.host = options, options.host
    def health(self):
        return True
    async def run(self, input):
        return dict(ok=True)

class Plugin(Healthy):
{methods}

def create_plugin(options):
    return Plugin(options)
"""


@dataclass(frozen=True, kw_only=True)
class SamplePlugin:
    run: str = ""
    """Statements that come before the operation's healthy answer."""
    methods: str = "pass"
    manifest: Mapping[str, Any] = field(default_factory=dict)
    operation: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)

    def write(self, folder: Path) -> Path:
        methods = dedent(self.methods)
        if self.run:
            body = indent(f"{dedent(self.run)}\nreturn dict(ok=True)", "    ")
            methods += f"\nasync def run(self, input):\n{body}"
        manifest = {**_MANIFEST, "operations": [{**_OPERATION, **self.operation}], **self.manifest}
        files = {
            "plugin.json": orjson.dumps(manifest).decode(),
            "main.py": _ENTRY.format(methods=indent(methods, "    ")),
            **self.files,
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        return folder


_LISTENER = {
    "permissions": ["bot.event.receive"],
    "events": [{"key": "specimen.hear", "eventName": "message", "handlerName": "hear"}],
}
_QUICK = {"timeoutMs": 300}
_SLEEPER = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
_SWALLOWED = "try:\n    await {}\nexcept Exception:\n    pass"
_CASES = '{"calls": [{"key": "specimen.run", "output": {"ok": false}}]}'
_ONCE = """
    async def activate(self):
        try:
            await self.host.read_json_file("lock")
        except Exception:
            return await self.host.write_json_file("lock", 1)
        raise RuntimeError("the lock is still there")
"""

DEFECTS: dict[str, tuple[str, SamplePlugin]] = {
    "misspelled-field": ("manifest.valid", SamplePlugin(manifest={"permisions": []})),
    "entry-outside": ("manifest.valid", SamplePlugin(manifest={"entry": "../main.py"})),
    "asset-not-shipped": ("manifest.files", SamplePlugin(manifest={"assets": [{"path": "art"}]})),
    "widens": ("manifest.narrowing", SamplePlugin(operation={"permissions": ["runtime.http"]})),
    "no-create-plugin": ("entry.contract", SamplePlugin(files={"main.py": "value = 1"})),
    "no-health": ("entry.contract", SamplePlugin(methods="health = None")),
    "exits-on-import": ("entry.contract", SamplePlugin(methods="os._exit(3)")),
    "needs-later-sdk": ("entry.contract", SamplePlugin(manifest={"minApiSdkVersion": "9.0.0"})),
    "unhealthy": (
        "lifecycle.start",
        SamplePlugin(methods="def health(self): return {'ok': False}"),
    ),
    "never-starts": (
        "lifecycle.start",
        SamplePlugin(
            methods="def activate(self): time.sleep(600)",
            manifest={"runtime": {"timeoutMs": 300, "memoryMb": 64, "maxConcurrency": 1}},
        ),
    ),
    "handler-missing": ("handlers.present", SamplePlugin(operation={"handlerName": "walk"})),
    "undefined-name": ("calls.work", SamplePlugin(run="reslut")),
    "fails-own-case": ("calls.work", SamplePlugin(files={"plugin.cases.json": _CASES})),
    "needs-optional-input": ("calls.valid-input", SamplePlugin(run="input['count']")),
    "spins": ("calls.time-limit", SamplePlugin(run="while True: pass", operation=_QUICK)),
    "hangs": ("calls.time-limit", SamplePlugin(run="await asyncio.Future()", operation=_QUICK)),
    "hoards": ("calls.memory-limit", SamplePlugin(run="self.kept = b'x' * (200 << 20)")),
    "spikes": ("calls.memory-limit", SamplePlugin(run="len(b'x' * (100 << 20))")),
    "exits": ("calls.survive", SamplePlugin(run="sys.exit(0)")),
    "is-killed": ("calls.survive", SamplePlugin(run="os.kill(os.getpid(), 9)")),
    "returns-a-set": ("calls.serializable", SamplePlugin(run="return {'ok': {1}}")),
    "returns-nan": ("calls.serializable", SamplePlugin(run="return {'ok': float('nan')}")),
    "breaks-output-schema": ("schemas.output", SamplePlugin(run="return {}")),
    "bad-message-answer": (
        "schemas.message-answer",
        SamplePlugin(methods="def hear(self, event): return 'hi'", manifest=_LISTENER),
    ),
    "replies-without-leave": (
        "declared.permissions",
        SamplePlugin(
            methods="def hear(self, e): return dict(handled=True, replies=[dict(kind='image')])",
            manifest=_LISTENER,
        ),
    ),
    "hides-a-denial": (
        "declared.permissions",
        SamplePlugin(
            run=_SWALLOWED.format("self.host.get_config('WORD')"), operation={"permissions": []}
        ),
    ),
    "permission-on-a-rare-path": (
        "declared.permissions",
        SamplePlugin(run="if input.get('rare'): await self.host.read_asset_file('a')"),
    ),
    "computed-config-key": (
        "declared.config-keys",
        SamplePlugin(run=_SWALLOWED.format("self.host.get_config('other'.upper())")),
    ),
    "peeks-at-the-snapshot": (
        "declared.config-keys",
        SamplePlugin(run="values = self.options.runtime.config_snapshot; values.get('OTHER')"),
    ),
    "unknown-host-method": ("host.methods", SamplePlugin(run="await self.host.send_mail()")),
    "leaves-its-storage": (
        "files.inside",
        SamplePlugin(run=_SWALLOWED.format("self.host.write_json_file('../x.json', 1)")),
    ),
    "writes-into-its-code": (
        "files.code-unchanged",
        SamplePlugin(run="open(__file__ + '.db', 'w')"),
    ),
    "dispose-raises": ("lifecycle.stop", SamplePlugin(methods="def dispose(self): raise OSError")),
    "deactivate-hangs": (
        "lifecycle.stop",
        SamplePlugin(methods="async def deactivate(self): await asyncio.Future()"),
    ),
    "leaves-a-child": ("lifecycle.leftovers", SamplePlugin(run=_SLEEPER)),
    "leaves-a-thread": (
        "lifecycle.leftovers",
        SamplePlugin(run="threading.Thread(target=time.sleep, args=[600]).start()"),
    ),
    "starts-only-once": ("lifecycle.restart", SamplePlugin(methods=_ONCE)),
    "module-does-not-parse": ("gate.readable", SamplePlugin(files={"later.py": "def"})),
    "imports-internals": (
        "gate.plugin-internals",
        SamplePlugin(run="from qarig.plugin_platform.ipc import encode"),
    ),
    "imports-a-sibling": (
        "gate.plugin-siblings",
        SamplePlugin(run="from ..specimen_two import main"),
    ),
}
"""Each with the check that must catch it."""

PLATFORM_DEFECTS = {
    "platform-imports": ("gate.platform-imports", "from plugins.specimen_one import main"),
    "platform-names": ("gate.platform-names", "FIRST = ['specimen-one']"),
    "platform-branches": ("gate.platform-branches", "if input() == 'specimen.run': print()"),
    "platform-symbol": ("gate.platform-symbols", "class LegacyAdapter: ..."),
}

HEALTHY = {
    "plain": SamplePlugin(),
    "prints": SamplePlugin(run="print('{\"ok\": false}' * 50_000); os.write(1, b'\\xff\\0')"),
    "large-bytes": SamplePlugin(run="return {'ok': os.urandom(8 << 20)}"),
    "several-modules": SamplePlugin(
        run="from . import near; import parts.far",
        files={"near.py": "", "parts/far.py": "import near"},
    ),
    "one-method-for-all": SamplePlugin(
        methods="def execute_operation(self, key, input): return {'ok': key}",
        operation={"handlerName": "walk"},
    ),
    "ends-its-child": SamplePlugin(
        methods=f"def activate(self): self.child = {_SLEEPER}\n"
        "def dispose(self): self.child.kill(); self.child.wait()"
    ),
    "needs-the-network": SamplePlugin(
        run="await self.host.request_json('https://example.invalid/')",
        manifest={"permissions": ["runtime.http"]},
    ),
    "uses-the-sdk": SamplePlugin(run="from qarig.plugin_platform.sdk import HostError"),
}
