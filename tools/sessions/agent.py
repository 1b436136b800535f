"""`qa agent` on real frameworks."""

from pathlib import Path

import nox
from sessions.workspace import REPORTS, install, install_clients, install_npm, run_tests

FRAMEWORKS = (
    "openai-agents",
    "pydantic-ai-slim[openai,google]",
    "langchain",
    "langchain-anthropic",
    "langchain-openai",
    "google-adk",
    "litellm",
)


@nox.session(name="downstream-agents", tags=["downstream", "nightly"])
def agents(session: nox.Session) -> None:
    """Four Python frameworks, the Vercel AI SDK and Claude Code, against their baselines."""
    own = Path(session.virtualenv.location).absolute() / "frameworks"
    session.run_install("uv", "venv", "-q", "--allow-existing", str(own))
    session.run_install("uv", "pip", "install", "-q", "--python", str(own), *FRAMEWORKS)
    install_clients(session)
    modules = install_npm(session, "ai", "@ai-sdk/openai", "@ai-sdk/mcp", "zod") / "node_modules"
    install(session)
    session.env["AGENT_PYTHON"] = str(own)
    session.env["AGENT_NODE_MODULES"] = str(modules)
    session.env["AGENT_REPORTS"] = str(REPORTS / session.name)
    run_tests(session, "tests/downstream/test_agents.py")
