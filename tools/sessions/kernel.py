"""The long runs of `qa kernel`, and its runs on other people's agent servers."""

import nox
from sessions.workspace import conda_program, install, run_tests

_SUITE = "tests/reference/test_kernel_suite.py"


def _need_redis(session: nox.Session) -> None:
    program = conda_program(session, "redis-server", "redis-server", setting="QA_REDIS")
    session.env["QA_REDIS"] = program


@nox.session(name="kernel-chaos", venv_backend="none", tags=["nightly"])
def chaos(session: nox.Session) -> None:
    """1,000 messages and 50 faults on the reference kernel."""
    run_tests(session, "-m", "long", "-k", "chaos", _SUITE)


@nox.session(name="kernel-loaded", venv_backend="none", tags=["nightly"])
def loaded(session: nox.Session) -> None:
    """The healthy kernel passes 20 runs in a row while every core is busy."""
    run_tests(session, "-m", "long", "-k", "loaded", _SUITE)


@nox.session(name="kernel-redis", venv_backend="none", tags=["nightly"])
def redis(session: nox.Session) -> None:
    """The tests that need a Redis."""
    _need_redis(session)
    files = ("tests/core/test_redis.py", "tests/kernel_testing", _SUITE)
    run_tests(session, "-m", "long", "-k", "redis", *files)


@nox.session(name="downstream-agentscope", tags=["downstream", "nightly"])
def agentscope(session: nox.Session) -> None:
    """`qa kernel` on two replicas of AgentScope's agent service."""
    _need_redis(session)
    install(session, "agentscope[service]>=2.0.11", "redis")
    run_tests(session, "tests/downstream/test_agentscope.py")


@nox.session(name="downstream-a2a", tags=["downstream", "nightly"])
def a2a(session: nox.Session) -> None:
    """`qa kernel` on the A2A SDK's two task stores, over each binding."""
    install(session, "a2a-sdk[http-server,postgresql]>=1.4.1", "openai")
    run_tests(session, "tests/downstream/test_a2a.py")
