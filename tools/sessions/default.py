"""The linters and the tests. They run in the environment that `tools/run` keeps."""

import os

import nox
from sessions.workspace import SOURCES, conda_program


@nox.session(venv_backend="none")
def lint(session: nox.Session) -> None:
    """Ruff, on all code."""
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session(venv_backend="none")
def types(session: nox.Session) -> None:
    """Strict mypy, on the source."""
    session.run("mypy", *(session.posargs or SOURCES), env={"MYPYPATH": os.pathsep.join(SOURCES)})


@nox.session(venv_backend="none")
def imports(session: nox.Session) -> None:
    """Each package imports only what the architecture allows."""
    session.run("lint-imports")


@nox.session(venv_backend="none")
def tests(session: nox.Session) -> None:
    """The test suite."""
    session.run("pytest", "-q", "--numprocesses=3", "--dist=worksteal", *session.posargs)


@nox.session(venv_backend="none", tags=["nightly"])
def workflows(session: nox.Session) -> None:
    """actionlint, on the GitHub Actions workflows."""
    session.run(conda_program(session, "actionlint", "actionlint", setting="QA_ACTIONLINT"))


@nox.session(venv_backend="none")
def constraints(session: nox.Session) -> None:
    """Rewrite constraints.txt, which has the resolved versions and no addresses."""
    flags = ("--no-hashes", "--no-header", "--no-annotate", "--no-emit-workspace")
    session.run("uv", "export", "-q", *flags, "--output-file", "constraints.txt")
