"""Small packages for the self-test: each is one healthy plugin with one thing changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent, indent
from typing import Any

import orjson

from qarig.core import Defects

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

defects = Defects()
defects.add("misspelled-field", SamplePlugin(manifest={"permisions": []}), "manifest.valid")
defects.add("entry-outside", SamplePlugin(manifest={"entry": "../main.py"}), "manifest.valid")
defects.add(
    "asset-not-shipped", SamplePlugin(manifest={"assets": [{"path": "art"}]}), "manifest.files"
)
defects.add(
    "widens", SamplePlugin(operation={"permissions": ["runtime.http"]}), "manifest.narrowing"
)
defects.add("no-create-plugin", SamplePlugin(files={"main.py": "value = 1"}), "entry.contract")
defects.add("no-health", SamplePlugin(methods="health = None"), "entry.contract")
defects.add("exits-on-import", SamplePlugin(methods="os._exit(3)"), "entry.contract")
defects.add(
    "needs-later-sdk", SamplePlugin(manifest={"minApiSdkVersion": "9.0.0"}), "entry.contract"
)
defects.add(
    "unhealthy", SamplePlugin(methods="def health(self): return {'ok': False}"), "lifecycle.start"
)
defects.add(
    "never-starts",
    SamplePlugin(
        methods="def activate(self): time.sleep(600)",
        manifest={"runtime": {"timeoutMs": 300, "memoryMb": 64, "maxConcurrency": 1}},
    ),
    "lifecycle.start",
)
defects.add("handler-missing", SamplePlugin(operation={"handlerName": "walk"}), "handlers.present")
defects.add("undefined-name", SamplePlugin(run="reslut"), "calls.work")
defects.add("fails-own-case", SamplePlugin(files={"plugin.cases.json": _CASES}), "calls.work")
defects.add("needs-optional-input", SamplePlugin(run="input['count']"), "calls.valid-input")
defects.add("spins", SamplePlugin(run="while True: pass", operation=_QUICK), "calls.time-limit")
defects.add(
    "hangs", SamplePlugin(run="await asyncio.Future()", operation=_QUICK), "calls.time-limit"
)
defects.add("hoards", SamplePlugin(run="self.kept = b'x' * (200 << 20)"), "calls.memory-limit")
defects.add("spikes", SamplePlugin(run="len(b'x' * (100 << 20))"), "calls.memory-limit")
defects.add("exits", SamplePlugin(run="sys.exit(0)"), "calls.survive")
defects.add("is-killed", SamplePlugin(run="os.kill(os.getpid(), 9)"), "calls.survive")
defects.add("returns-a-set", SamplePlugin(run="return {'ok': {1}}"), "calls.serializable")
defects.add("returns-nan", SamplePlugin(run="return {'ok': float('nan')}"), "calls.serializable")
defects.add("breaks-output-schema", SamplePlugin(run="return {}"), "schemas.output")
defects.add(
    "bad-message-answer",
    SamplePlugin(methods="def hear(self, event): return 'hi'", manifest=_LISTENER),
    "schemas.message-answer",
)
defects.add(
    "replies-without-leave",
    SamplePlugin(
        methods="def hear(self, e): return dict(handled=True, replies=[dict(kind='image')])",
        manifest=_LISTENER,
    ),
    "declared.permissions",
)
defects.add(
    "hides-a-denial",
    SamplePlugin(
        run=_SWALLOWED.format("self.host.get_config('WORD')"), operation={"permissions": []}
    ),
    "declared.permissions",
)
defects.add(
    "permission-on-a-rare-path",
    SamplePlugin(run="if input.get('rare'): await self.host.read_asset_file('a')"),
    "declared.permissions",
)
defects.add(
    "computed-config-key",
    SamplePlugin(run=_SWALLOWED.format("self.host.get_config('other'.upper())")),
    "declared.config-keys",
)
defects.add(
    "peeks-at-the-snapshot",
    SamplePlugin(run="values = self.options.runtime.config_snapshot; values.get('OTHER')"),
    "declared.config-keys",
)
defects.add("unknown-host-method", SamplePlugin(run="await self.host.send_mail()"), "host.methods")
defects.add(
    "leaves-its-storage",
    SamplePlugin(run=_SWALLOWED.format("self.host.write_json_file('../x.json', 1)")),
    "files.inside",
)
defects.add(
    "writes-into-its-code", SamplePlugin(run="open(__file__ + '.db', 'w')"), "files.code-unchanged"
)
defects.add(
    "dispose-raises", SamplePlugin(methods="def dispose(self): raise OSError"), "lifecycle.stop"
)
defects.add(
    "deactivate-hangs",
    SamplePlugin(methods="async def deactivate(self): await asyncio.Future()"),
    "lifecycle.stop",
)
defects.add("leaves-a-child", SamplePlugin(run=_SLEEPER), "lifecycle.leftovers")
defects.add(
    "leaves-a-thread",
    SamplePlugin(run="threading.Thread(target=time.sleep, args=[600]).start()"),
    "lifecycle.leftovers",
)
defects.add("starts-only-once", SamplePlugin(methods=_ONCE), "lifecycle.restart")
defects.add("module-does-not-parse", SamplePlugin(files={"later.py": "def"}), "gate.readable")
defects.add(
    "imports-internals",
    SamplePlugin(run="from qarig.plugin_platform.ipc import encode"),
    "gate.plugin-internals",
)
defects.add(
    "imports-a-sibling", SamplePlugin(run="from ..specimen_two import main"), "gate.plugin-siblings"
)

# The fault is in the platform's code.
defects.add(
    "platform-imports",
    SamplePlugin(),
    "gate.platform-imports",
    platform="from plugins.specimen_one import main",
)
defects.add(
    "platform-names", SamplePlugin(), "gate.platform-names", platform="FIRST = ['specimen-one']"
)
defects.add(
    "platform-branches",
    SamplePlugin(),
    "gate.platform-branches",
    platform="if input() == 'specimen.run': print()",
)
defects.add(
    "platform-symbol", SamplePlugin(), "gate.platform-symbols", platform="class LegacyAdapter: ..."
)

# Healthy plugins.
defects.add("plain", SamplePlugin())
defects.add(
    "prints", SamplePlugin(run="print('{\"ok\": false}' * 50_000); os.write(1, b'\\xff\\0')")
)
defects.add("large-bytes", SamplePlugin(run="return {'ok': os.urandom(8 << 20)}"))
defects.add(
    "several-modules",
    SamplePlugin(
        run="from . import near; import parts.far",
        files={"near.py": "", "parts/far.py": "import near"},
    ),
)
defects.add(
    "one-method-for-all",
    SamplePlugin(
        methods="def execute_operation(self, key, input): return {'ok': key}",
        operation={"handlerName": "walk"},
    ),
)
defects.add(
    "ends-its-child",
    SamplePlugin(
        methods=f"def activate(self): self.child = {_SLEEPER}\n"
        "def dispose(self): self.child.kill(); self.child.wait()"
    ),
)
defects.add(
    "needs-the-network",
    SamplePlugin(
        run="await self.host.request_json('https://example.invalid/')",
        manifest={"permissions": ["runtime.http"]},
        files={"plugin.cases.json": '{"http": [{"url": "https://example.invalid/", "json": 1}]}'},
    ),
)
defects.add("uses-the-sdk", SamplePlugin(run="from qarig.plugin_platform.sdk import HostError"))


def _counting_in_a_table(migration: str | None) -> SamplePlugin:
    """Version 0.9.0 stored its count as a bare number."""
    case = '{"upgrades": [{"from": "0.9.0", "storage": {"count": 7}}]}'
    return SamplePlugin(
        run="""
            try:
                stored = await self.host.read_json_file("count")
            except Exception:
                stored = {"total": 0}
            await self.host.write_json_file("count", {"total": stored["total"] + 1})""",
        manifest={"migrations": [{"version": "1.0.0", "path": "up.py"}] if migration else []},
        files={"plugin.cases.json": case, "up.py": f"async def migrate(m):\n    {migration}"},
    )


_WRAP = "await m.host.write_json_file('count', dict(total=await m.host.read_json_file('{}')))"
defects.add("forgets-to-migrate", _counting_in_a_table(None), "lifecycle.upgrade")
defects.add("migrates-wrong-file", _counting_in_a_table(_WRAP.format("cnt")), "lifecycle.upgrade")
defects.add("migrates", _counting_in_a_table(_WRAP.format("count")))
