"""The wire log's long runs."""

import os
from pathlib import Path

import nox
from sessions.workspace import conda_prefix, install, install_clients, run_tests


@nox.session(name="wire-kills", venv_backend="none", tags=["nightly"])
def wire_kills(session: nox.Session) -> None:
    """A writer is killed 1,000 times at random, and loses no flushed record."""
    run_tests(session, "-m", "long", "tests/wire_log/test_kills.py")


@nox.session(name="downstream-kimi-code", tags=["downstream", "nightly"])
def kimi_code(session: nox.Session) -> None:
    """Kimi Code on our fake model: we read its logs, and it resumes ours."""
    folder = os.environ.get("QA_NODE_BIN") or str(
        conda_prefix(session, "nodejs=24", instead="set QA_NODE_BIN to a folder with Node 24")
        / "bin"
    )
    prefix = Path(session.virtualenv.location) / "kimi"
    path = {"PATH": folder + os.pathsep + os.environ["PATH"]}
    session.run_install(
        *(f"{folder}/npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund"),
        *("--prefix", str(prefix), "@moonshot-ai/kimi-code@>=2.1.0"),
        env=path,
        external=True,
    )
    install(session)
    session.env["KIMI_NODE"] = f"{folder}/node"
    session.env["KIMI_MAIN"] = str(prefix / "node_modules" / ".bin" / "kimi")
    run_tests(session, "tests/downstream/test_kimi_code.py")


@nox.session(name="downstream-transcripts", tags=["downstream", "nightly"])
def transcripts(session: nox.Session) -> None:
    """We read what Claude Code and Codex write, and they resume what we repaired."""
    install_clients(session)
    install(session)
    run_tests(session, "tests/downstream/test_transcripts.py")
