"""Real coding agents on the fake model."""

import nox
from sessions.workspace import install, install_clients, run_tests


@nox.session(name="downstream-clients", tags=["downstream", "nightly"])
def clients(session: nox.Session) -> None:
    """Claude Code and Codex CLI each finish a tool turn and a resume, and boto3 a tool loop."""
    install_clients(session)
    install(session, "anthropic", "boto3", "pillow", "pypdf", "openai-agents")
    run_tests(session, "tests/downstream/test_clients.py", "tests/model_fake/test_bedrock.py")
