"""Proves that qarig installs in every way, and on every Python."""

import os
import sys

import nox
from sessions.workspace import MEMBERS, ROOT, interpreter

from qarig.core import temp_folder
from qarig.core.processes.apps import NO_TELEMETRY

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
WAYS = ["pip", "wheel", "git", "uv-tool"]


def _test_in(session: nox.Session, python: str, *resolution: str) -> None:
    with temp_folder("venv") as venv:
        env = {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{os.environ['PATH']}"}
        session.run("uv", "venv", "-q", "--python", python, str(venv))
        pip = ("uv", "pip", "install", "-q")
        session.run(*pip, "-r", "tools/requirements-dev.txt", env=env)
        members = [word for member in MEMBERS for word in ("-e", str(member))]
        session.run(*pip, "--upgrade", *resolution, *members, env=env)
        session.run(f"{venv}/bin/python", "-m", "pytest", "-q", "-n3", *session.posargs, env=env)


@nox.session(venv_backend="none", tags=["nightly"], allow_parallel=False)
@nox.parametrize("version", PYTHONS, ids=PYTHONS)
def pythons(session: nox.Session, version: str) -> None:
    """The tests on another Python."""
    _test_in(session, interpreter(session, version))


@nox.session(venv_backend="none", tags=["nightly"], allow_parallel=False)
@nox.parametrize("which", ["lowest", "newest"], ids=["lowest", "newest"])
def dependencies(session: nox.Session, which: str) -> None:
    """The tests with the members' lowest dependencies, or with today's."""
    flags = {"lowest": "--resolution=lowest-direct", "newest": "--exclude-newer=2999-01-01"}
    _test_in(session, sys.executable, flags[which])


@nox.session(venv_backend="none", tags=["nightly"])
def alone(session: nox.Session) -> None:
    """Each package builds, and runs its README's example with only what it declares."""
    with temp_folder("alone") as scratch:
        # `uv build` makes the sdist first, and the wheel from that.
        session.run("uv", "build", "-q", "--all-packages", "--out-dir", str(scratch / "dist"))
        for member in MEMBERS:
            name = "cli" if member.name == "qa" else member.name.replace("-", "_")
            (wheel,) = scratch.glob(f"dist/qarig_{name}-*.whl")
            python = scratch / name / "bin" / "python"
            session.run("uv", "venv", "-q", "--python", sys.executable, str(scratch / name))
            install = ("uv", "pip", "install", "-q", "--no-config", "--python", str(python))
            session.run(*install, "--find-links", str(scratch / "dist"), str(wheel), "pytest")
            runner = str(ROOT / "tools" / "examples.py")
            session.run(str(python), runner, str(member / "README.md"), env=NO_TELEMETRY)


@nox.session(venv_backend="none", tags=["nightly"])
@nox.parametrize("way", WAYS, ids=WAYS)
def bundle(session: nox.Session, way: str) -> None:
    """However the bundle is installed, `qa all` passes in an empty folder."""
    with temp_folder("bundle") as scratch, temp_folder("empty") as empty:
        source = f"git+file://{ROOT}" if way == "git" else str(ROOT)
        if way == "wheel":
            session.run("uv", "build", "-q", "--out-dir", str(scratch / "dist"))
            source = str(next(scratch.glob("dist/qarig-*.whl")))
        if way == "uv-tool":
            env = {"UV_TOOL_DIR": str(scratch / "tools"), "UV_TOOL_BIN_DIR": str(scratch / "bin")}
            session.run("uv", "tool", "install", "-q", "--python", sys.executable, source, env=env)
        else:
            session.run(sys.executable, "-m", "venv", str(scratch))
            session.run(str(scratch / "bin" / "pip"), "install", "-q", source)
        with session.chdir(empty):
            session.run(str(scratch / "bin" / "qa"), "all", *session.posargs)
