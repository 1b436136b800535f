"""Plugins that `qa plugins check` must not pass."""

from contextlib import contextmanager
from functools import partial

from qarig.core import temp_folder
from qarig.plugin_platform.defects.planted import SamplePlugin

AFTER_THE_FIRST = "self.calls = getattr(self, 'calls', 0) + 1\nif self.calls > 1: "
TWO_CASES = {"plugin.cases.json": '{"calls": [{"key": "specimen.run"}, {"key": "specimen.run"}]}'}
PLUGINS = {
    "dead": SamplePlugin(methods="os._exit(1)"),
    "hangs": SamplePlugin(run="await asyncio.Future()"),
    "refuses": SamplePlugin(run="raise RuntimeError('busy')"),
    "answers once": SamplePlugin(run=AFTER_THE_FIRST + "raise RuntimeError", files=TWO_CASES),
    "dies half-way": SamplePlugin(run=AFTER_THE_FIRST + "os._exit(1)"),
}


@contextmanager
def written(plugin):
    with temp_folder("plugin") as folder:
        yield {"dir": str(plugin.write(folder)), "timeout": 1}


TARGETS = {kind: partial(written, plugin) for kind, plugin in PLUGINS.items()}
