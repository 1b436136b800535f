"""What the sessions share: the workspace's folders, and environments for third-party targets."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nox

from qarig.core.processes.apps import NO_TELEMETRY

ROOT = Path(__file__).resolve().parents[2]
MEMBERS = [*sorted(f.parent for f in ROOT.glob("packages/*/pyproject.toml")), ROOT / "tools/qa"]
SOURCES = [str((member / "src").relative_to(ROOT)) for member in MEMBERS]
REPORTS = ROOT / ".qa" / "nox"


def install(session: nox.Session, *requirements: str) -> None:
    """Put every member, pytest and a third-party target into the session's own environment."""
    session.env.update(NO_TELEMETRY)
    editable = [word for member in MEMBERS for word in ("-e", str(member))]
    session.install("-q", *editable, "pytest", "pytest-asyncio", "pytest-timeout", *requirements)


def run_tests(session: nox.Session, *arguments: str) -> None:
    """Run tests that the default session leaves out, and keep their JUnit file for the night."""
    junit = REPORTS / session.name.replace("/", "-") / "pytest.xml"
    python = "python" if session.venv_backend != "none" else sys.executable
    options = ["-o", "addopts=--import-mode=importlib", "-o", "timeout=3000", f"--junitxml={junit}"]
    if session.venv_backend != "none":
        # Other people's libraries leave sockets open, which is not ours to fail on.
        options += ["-o", "filterwarnings=default"]
    session.run(python, "-m", "pytest", *options, *arguments, *session.posargs)


def conda_program(session: nox.Session, command: str, package: str, *, setting: str) -> str:
    """A program from a variable, from `PATH`, or else from conda-forge. Without one: not run."""
    if found := os.environ.get(setting) or shutil.which(command):
        return found
    return str(conda_prefix(session, package, instead=f"set {setting}") / "bin" / command)


def conda_prefix(session: nox.Session, package: str, *, instead: str) -> Path:
    prefix = session.cache_dir.absolute() / "conda" / "".join(c for c in package if c.isalnum())
    with (session.cache_dir / "conda.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # sessions that run side by side share the prefixes
        if not (prefix / "bin").is_dir():
            if not shutil.which("micromamba"):
                session.skip(f"needs {package}: install micromamba, or {instead}")
            create = ["create", "-q", "-y", "-p", str(prefix), "--override-channels"]
            session.run("micromamba", *create, "-c", "conda-forge", package, external=True)
    return prefix


def interpreter(session: nox.Session, version: str) -> str:
    """A real interpreter: a pyenv shim for a version that is not selected does not run."""
    places = [shutil.which(f"python{version}")]
    places += map(str, Path(sys.base_prefix).parent.glob(f"*{version}*/bin/python{version}"))
    runs = [
        p for p in places if p and not subprocess.run([p, "-V"], capture_output=True).returncode
    ]
    if runs:
        return runs[0]
    prefix = conda_prefix(session, f"python={version}", instead=f"put python{version} on PATH")
    return str(prefix / "bin" / "python")


def install_npm(session: nox.Session, *packages: str) -> Path:
    """Install npm packages for this session, and put them and Node 24 first on its `PATH`."""
    node = os.environ.get("QA_NODE_BIN") or str(
        conda_prefix(session, "nodejs=24", instead="set QA_NODE_BIN to a folder with Node 24")
        / "bin"
    )
    prefix = Path(session.virtualenv.location).absolute() / "npm"
    folders = [str(prefix / "node_modules" / ".bin"), node, os.environ["PATH"]]
    session.env["PATH"] = os.pathsep.join(folders)
    quiet = ("--silent", "--no-audit", "--no-fund")
    session.run_install(
        f"{node}/npm", "install", *quiet, "--prefix", str(prefix), *packages, external=True
    )
    return prefix


def install_clients(session: nox.Session) -> None:
    """Claude Code and Codex CLI, for `tests/downstream/clients.py`."""
    prefix = install_npm(session, "@anthropic-ai/claude-code", "@openai/codex")
    session.env["CLIENTS_BIN"] = str(prefix / "node_modules" / ".bin")
