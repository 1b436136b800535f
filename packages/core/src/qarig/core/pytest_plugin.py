"""The opt-in socket guard. Nothing here runs, or is imported, until a test asks for it."""

from collections.abc import Generator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "refuse connections that the qarig policy does not allow (default: loopback only)"
    parser.addoption("--qa-guard", action="store_true", help=text)
    parser.addoption("--qa-policy", metavar="FILE", help="the policy of --qa-guard")
    parser.addini("qa_guard", text, type="bool", default=False)
    parser.addini("qa_policy", "the policy file of the socket guard")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "qa_guard(policy=None): guard this test's connections")


def _guarded(item: pytest.Item) -> Generator[None, Any, Any]:
    config, marker = item.config, item.get_closest_marker("qa_guard")
    if not (marker or config.getoption("qa_guard") or config.getini("qa_guard")):
        return (yield)

    from qarig.core.policy.model import Policy
    from qarig.core.policy.sockets import guard_sockets

    policy = marker and next(iter([*marker.args, *marker.kwargs.values()]), None)
    policy = policy or config.getoption("qa_policy")
    policy = policy or (config.getini("qa_policy") and config.rootpath / config.getini("qa_policy"))
    if not isinstance(policy, Policy):
        policy = Policy.load(policy) if policy else Policy()
    with guard_sockets(policy):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, Any, Any]:
    return (yield from _guarded(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, Any]:
    return (yield from _guarded(item))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, Any, Any]:
    return (yield from _guarded(item))
