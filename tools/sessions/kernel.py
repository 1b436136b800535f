"""The long runs of `qa kernel`, and its runs on other people's agent servers."""

import shutil
import sys

import nox
from sessions.workspace import (
    REPORTS,
    conda_prefix,
    conda_program,
    install,
    install_npm,
    interpreter,
    run_tests,
)

from qarig.core import temp_folder
from qarig.core.processes.apps import NO_TELEMETRY

_SUITE = "tests/reference/test_kernel_suite.py"
_LANGCHAIN = ("langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11")
_QUICK_START = ("-q", "--compile-bytecode")


def _need_redis(session: nox.Session) -> None:
    program = conda_program(session, "redis-server", "redis-server", setting="QA_REDIS")
    session.env["QA_REDIS"] = program


@nox.session(name="kernel-chaos", venv_backend="none", tags=["nightly"])
def chaos(session: nox.Session) -> None:
    """1,000 messages and 50 faults on the reference kernel."""
    run_tests(session, "-m", "long", "-k", "chaos", _SUITE)


@nox.session(name="kernel-loaded", venv_backend="none", tags=["nightly"], allow_parallel=False)
def loaded(session: nox.Session) -> None:
    """The healthy kernel passes 20 runs in a row while every core is busy."""
    run_tests(session, "-m", "long", "-k", "loaded", _SUITE)


@nox.session(name="postgres-18", venv_backend="none", tags=["nightly"])
def newest_postgres(session: nox.Session) -> None:
    """What uses PostgreSQL, on conda-forge's version 18."""
    prefix = conda_prefix(session, "postgresql=18", instead="leave this session out")
    # Not in place: as root the server runs as `nobody`, who may not reach the checkout.
    with temp_folder() as folder:
        folder.chmod(0o755)
        copy = shutil.copytree(prefix, folder / "postgres", symlinks=True)
        session.env["QA_POSTGRES"] = str(copy / "bin" / "postgres")
        run_tests(session, "-m", "not long", "tests/kernel_testing", "tests/tool_offload")
        session.run("qa", "kernel", "--out", str(REPORTS / session.name))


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


def _check_server(session: nox.Session, name: str) -> None:
    """The session's environment holds the server alone, since its pins need not suit ours."""
    tests = ("tests/downstream/test_agent_servers.py", "-k", name)
    junit = REPORTS / session.name / "pytest.xml"
    options = ["-o", "addopts=--import-mode=importlib", "-o", "timeout=900", f"--junitxml={junit}"]
    session.env.update(NO_TELEMETRY)
    session.run(sys.executable, "-m", "pytest", *options, *tests, external=True)


def _check_node_server(session: nox.Session, name: str, *packages: str) -> None:
    session.env["NODE_MODULES"] = str(install_npm(session, *packages) / "node_modules")
    _check_server(session, name)


@nox.session(name="downstream-langgraph", tags=["downstream", "nightly"])
def langgraph(session: nox.Session) -> None:
    """`qa kernel` on `langgraph dev`."""
    session.install(*_QUICK_START, "langgraph-cli[inmem]", "langgraph-api==0.16.7", *_LANGCHAIN)
    _check_server(session, "langgraph_dev")


@nox.session(name="downstream-aegra", tags=["downstream", "nightly"])
def aegra(session: nox.Session) -> None:
    """`qa kernel` on two replicas of Aegra."""
    _need_redis(session)
    python = interpreter(session, "3.12")  # the oldest that it supports
    session.run_install("uv", "venv", "-q", "--clear", "-p", python, session.virtualenv.location)
    # Its OpenTelemetry instrumentation still imports `pkg_resources`.
    session.install(*_QUICK_START, "aegra-api==0.11.0", "setuptools<80", *_LANGCHAIN)
    _check_server(session, "aegra")


@nox.session(name="downstream-adk", tags=["downstream", "nightly"])
def adk(session: nox.Session) -> None:
    """`qa kernel` on two replicas of Google ADK's API server."""
    session.install(*_QUICK_START, "google-adk[db]==2.17.1", "asyncpg", "greenlet")
    _check_server(session, "adk")


@nox.session(name="downstream-ag-ui", tags=["downstream", "nightly"])
def ag_ui(session: nox.Session) -> None:
    """`qa kernel` on pydantic-ai's AG-UI adapter."""
    adapter = "pydantic-ai-slim[ag-ui,openai]==2.82.0"
    session.install(*_QUICK_START, adapter, "fastapi", "uvicorn", "httpx")
    _check_server(session, "ag_ui")


@nox.session(name="downstream-vercel", tags=["downstream", "nightly"])
def vercel(session: nox.Session) -> None:
    """`qa kernel` on a route of Vercel's AI SDK."""
    _check_node_server(session, "vercel", "ai@6.0.347", "@ai-sdk/openai@3.0.141", "zod@4")


@nox.session(name="downstream-a2a-js", tags=["downstream", "nightly"])
@nox.parametrize(
    ("folder", "version"), [("a2a_js_0_3", "0.3.14"), ("a2a_js_1", "1.3.0")], ids=["0.3", "1"]
)
def a2a_js(session: nox.Session, folder: str, version: str) -> None:
    """`qa kernel` on each version of the JavaScript A2A SDK."""
    _check_node_server(session, folder, f"@a2a-js/sdk@{version}", "express@5")
