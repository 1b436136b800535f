"""The `fake_model` fixture. Nothing is imported or started until a test asks for it."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from qarig.model_fake.control import FakeModel

_FAKE = pytest.StashKey["FakeModel"]()


@pytest.fixture(scope="session")
def fake_model_server() -> "Iterator[FakeModel]":
    """One fake for the whole test run. `fake_model` is an isolated session on it."""
    from qarig.model_fake.control import FakeModel

    with FakeModel() as server:
        yield server


@pytest.fixture
def fake_model(
    fake_model_server: "FakeModel", monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest
) -> "Iterator[FakeModel]":
    """A fake of this test's own, which the SDKs find through their environment variables."""
    from qarig.core.processes.apps import leads_to_vendor, model_variables

    with fake_model_server.session(verify=False) as fake:
        for name in [name for name in os.environ if leads_to_vendor(name)]:
            monkeypatch.delenv(name)
        # The server's key, so that a long test run registers one secret and not thousands.
        key = fake_model_server.env()["OPENAI_API_KEY"]
        for name, value in model_variables(fake.url, key=key).items():
            monkeypatch.setenv(name, value)
        fake._made_up_key = key
        request.node.stash[_FAKE] = fake
        yield fake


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
