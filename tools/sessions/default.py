"""The linters and the tests. They run in the environment that `tools/run` keeps."""

import os

import nox
from sessions.workspace import ROOT, SOURCES, conda_program

from qarig.cli import workflow
from qarig.core import temp_folder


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
    """actionlint, on our GitHub Actions workflows and on the one that `qa init` writes."""
    actionlint = conda_program(session, "actionlint", "actionlint", setting="QA_ACTIONLINT")
    with temp_folder() as folder:
        (written := folder / "qa.yml").write_text(workflow.render(["agent"], workflow.own_source()))
        session.run(actionlint, *ROOT.glob(".github/workflows/*.yml"), written)


@nox.session(tags=["nightly"])
def site(session: nox.Session) -> None:
    """The manual as a searchable site in .qa/site. A broken link or anchor fails it."""
    session.install("-q", "mkdocs>=1.6,<2", "mkdocs-material>=9.6")
    session.run("mkdocs", "build", "--strict", env={"NO_MKDOCS_2_WARNING": "1"}, silent=True)


@nox.session(venv_backend="none")
def constraints(session: nox.Session) -> None:
    """Rewrite constraints.txt, which has the resolved versions and no addresses."""
    flags = ("--no-hashes", "--no-header", "--no-annotate", "--no-emit-workspace")
    session.run("uv", "export", "-q", *flags, "--output-file", "constraints.txt")
