"""The long and the downstream runs of tool-offload."""

import nox
from sessions.workspace import install, run_tests


@nox.session(name="offload-races", venv_backend="none", tags=["nightly"])
def races(session: nox.Session) -> None:
    """10,000 seeded races, and 50 kills of replicas on Postgres."""
    run_tests(session, "-m", "long", "-rP", "tests/tool_offload")


@nox.session(name="downstream-offload", tags=["downstream", "nightly"])
def frameworks(session: nox.Session) -> None:
    """The three framework adapters with real agents, and `qa offload` on AgentScope's own."""
    langchain = ("langchain>=1.7", "langchain-openai>=1.8")
    install(session, "agentscope[service]>=2.0.11", *langchain, "pydantic-ai-slim[openai]>=2.82")
    run_tests(session, "-rP", "tests/downstream/test_offload_frameworks.py")
