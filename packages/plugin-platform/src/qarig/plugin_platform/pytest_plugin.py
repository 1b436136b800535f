"""Fixtures for plugin authors. Nothing is imported until a test asks for one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from qarig.plugin_platform import FakeHost, PluginRig


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "run plugins in pytest's own process, where breakpoints and coverage work"
    parser.addoption("--qa-plugins-in-process", action="store_true", help=text)


@pytest.fixture
def plugin_host() -> "FakeHost":
    """The `FakeHost` that `start_plugin` uses."""
    from qarig.plugin_platform import FakeHost

    return FakeHost()


@pytest.fixture
def start_plugin(
    plugin_host: "FakeHost", request: pytest.FixtureRequest
) -> "Iterator[Callable[..., PluginRig]]":
    """Call it with a package's folder, and any keyword of `PluginRig`. It stops with the test."""
    from qarig.plugin_platform import PluginRig

    defaults = {
        "host": plugin_host,
        "in_process": request.config.getoption("qa_plugins_in_process"),
    }
    with ExitStack() as stack:

        def start(folder: Path | str, **options: Any) -> PluginRig:
            rig = stack.enter_context(PluginRig(folder, **(defaults | options)))
            # Captured, so that pytest shows it beside a failure.
            stack.callback(lambda: print(rig.worker.output, end=""))
            return rig

        yield start
