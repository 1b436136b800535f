"""The `fake_model` fixture. Nothing is imported or started until a test or the config asks."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from qarig.model_fake.control import FakeModel

_FAKE = pytest.StashKey["FakeModel"]()
_REAL_VARIABLES = pytest.StashKey[dict[str, str]]()
_MODES = ("none", "once", "new_episodes", "all")


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "point the SDKs at the fake before collection, for clients that are made at import time"
    parser.addini("qa_fake_env", text, type="bool", default=False)
    text = "when tests marked qa_record may call the real endpoint (default: none)"
    parser.addoption("--qa-record", choices=_MODES, default="none", help=text)


def pytest_configure(config: pytest.Config) -> None:
    text = "qa_record(url, key_env=None): replay this test's recording of a real endpoint"
    config.addinivalue_line("markers", text)


def _point_sdks_at(url: str, server: "FakeModel", patch: pytest.MonkeyPatch) -> dict[str, str]:
    """Returns the variables that it removed. The key is the server's, so there is only one."""
    from qarig.core.processes.apps import leads_to_vendor, model_variables

    removed = {name: value for name, value in os.environ.items() if leads_to_vendor(name)}
    for name in removed:
        patch.delenv(name)
    for name, value in model_variables(url, key=server.env()["OPENAI_API_KEY"]).items():
        patch.setenv(name, value)
    return removed


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, which may import the app. Each xdist worker comes here too."""
    if not early_config.getini("qa_fake_env"):
        return
    from qarig.model_fake.control import FakeModel

    server, patch = FakeModel(close_async_connections=True), pytest.MonkeyPatch()
    early_config.add_cleanup(server.close)
    early_config.add_cleanup(patch.undo)
    early_config.stash[_FAKE] = server
    real = _point_sdks_at(server._current_url, server, patch)
    # A worker inherits the variables of its controller, whose real keys it needs to record.
    inherited = {n[9:]: v for n, v in os.environ.items() if n.startswith("_QA_REAL_")}
    early_config.stash[_REAL_VARIABLES] = inherited or real
    if early_config.known_args_namespace.qa_record != "none":
        for name, value in (inherited or real).items():
            patch.setenv(f"_QA_REAL_{name}", value)


@pytest.fixture(scope="session")
def fake_model_server(pytestconfig: pytest.Config) -> "Iterator[FakeModel]":
    """One fake for the whole test run. `fake_model` is an isolated session on it."""
    from qarig.model_fake.control import FakeModel

    if server := pytestconfig.stash.get(_FAKE, None):
        yield server
        return
    with FakeModel(close_async_connections=True) as server:
        yield server


@pytest.fixture
def fake_model(
    fake_model_server: "FakeModel", monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest
) -> "Iterator[FakeModel]":
    """A fake of this test's own, which the SDKs find through their environment variables."""
    with fake_model_server.session(verify=False) as fake:
        real = dict(os.environ) | request.config.stash.get(_REAL_VARIABLES, {})
        _point_sdks_at(fake.url, fake_model_server, monkeypatch)
        fake._made_up_key = fake_model_server.key
        fake._make_current()
        request.node.stash[_FAKE] = fake
        if marker := request.node.get_closest_marker("qa_record"):
            from qarig.model_fake.pytest_recording import use_recording

            use_recording(fake, request.node, marker, real)
        yield fake


def pytest_itemcollected(item: pytest.Item) -> None:
    """A marked test that did not ask for the fixture would reach the real endpoint."""
    names = getattr(item, "fixturenames", ["fake_model"])
    if "fake_model" not in names and item.get_closest_marker("qa_record"):
        names.insert(0, "fake_model")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Scripts are checked here and not in the fixture, so that the test itself fails."""
    try:
        yield
    except Exception as error:
        if fake := item.stash.get(_FAKE, None):
            try:
                fake.verify()
            except AssertionError as problems:
                error.add_note(f"fake model: {problems}")
        raise
    if fake := item.stash.get(_FAKE, None):
        fake.verify()
