"""The fake model and the conformance suite, against software that we did not write."""

import asyncio
import json
import os
from pathlib import Path

import nox
from sessions.workspace import (
    REPORTS,
    ROOT,
    conda_program,
    install,
    install_clients,
    install_npm,
    run_tests,
)

from qarig.core import Child, free_port
from qarig.core.processes.ports import is_listening

DOWNSTREAM = ROOT / "tests" / "downstream"
TAGS = ["downstream", "nightly"]
FRAMEWORKS = (
    "langchain>=1.7",
    "langchain-openai>=1.8",
    "langchain-anthropic>=1.9",
    "pydantic-ai-slim[openai,anthropic]>=2.82",
)
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


def _conform(session: nox.Session, baseline: Path, *arguments: str, label: str = "") -> None:
    """The findings must be those of the baseline: no new one, and none that went unseen."""
    out = REPORTS / session.name / baseline.stem
    flags = ["--baseline", str(baseline), "--out", str(out), "--strict"]
    # Which features show a fault of a pair depends on the seed.
    flags += ["--seed", "1", *(["--label", label] if label else [])]
    session.run("qa", "conformance", *arguments, *flags, *session.posargs)
    results = {r["id"]: r for r in json.loads((out / "report.json").read_text())["results"]}
    stable = [k["id"] for k in json.loads(baseline.read_text())["known"] if not k.get("unstable")]
    if unseen := [i for i in stable if i in results and results[i].get("baseline") != "known"]:
        session.error(f"no longer found, so update {baseline.name}: {', '.join(unseen)}")


@nox.session(name="downstream-llama-server", tags=TAGS)
def llama_server(session: nox.Session) -> None:
    """`qa conformance` on llama.cpp's server with a small real model."""
    server = conda_program(session, "llama-server", "llama.cpp=*=cpu*", setting="QA_LLAMA_SERVER")
    install(session, "gguf>=0.17", "huggingface-hub>=1")
    folder = DOWNSTREAM / "llama_server"
    model = Path(os.environ.get("QA_GGUF") or session.cache_dir.absolute() / "smollm2.gguf")
    if not model.exists():
        session.run("python", str(folder / "convert.py"), str(model))
    port = free_port()
    flags = (
        f"--host 127.0.0.1 --port {port} --offline --no-ui -c 2048 -t 1 -np 1 --alias smol --jinja"
    )
    template = ["--chat-template-file", folder / "template.jinja"]
    with Child([server, "-m", model, *flags.split(), *template], name="llama-server") as child:
        asyncio.run(child.wait_ready(lambda: is_listening(port, "/health"), timeout=120))
        _conform(
            session,
            folder / "baseline.json",
            f"http://127.0.0.1:{port}",
            "--timeout",
            "120",
            label="llama-server",
        )


@nox.session(name="downstream-litellm", tags=TAGS)
def litellm(session: nox.Session) -> None:
    """`qa conformance --start` on the LiteLLM proxy, over an OpenAI and an Anthropic upstream."""
    install(session, "litellm[proxy]>=1.108")
    folder = DOWNSTREAM / "litellm"
    config = ["--config", str(folder / "qa.toml")]
    # Over OpenAI it sends Messages on as Responses, so its chat translation needs a third model.
    extra = {"over-openai": [], "over-anthropic": [], "over-chat": ["--only", "messages.gateway"]}
    for model, flags in extra.items():
        _conform(
            session,
            folder / f"{model}.json",
            *config,
            "--model",
            model,
            *flags,
            label=f"litellm-{model}",
        )


@nox.session(name="downstream-portkey", tags=TAGS)
def portkey(session: nox.Session) -> None:
    """`qa conformance --start` on Portkey's gateway, over an Anthropic and an OpenAI upstream."""
    install(session)
    # With a later HTTP server of Hono, every stream is a 500.
    prefix = install_npm(session, "@portkey-ai/gateway@1.15.2", "@hono/node-server@1.13.8")
    session.env["NODE_MODULES"] = str(prefix / "node_modules")
    for config in sorted(DOWNSTREAM.glob("portkey/*.toml")):
        baseline = config.with_suffix(".json")
        _conform(session, baseline, "--config", str(config), label=f"portkey-{config.stem}")


@nox.session(name="downstream-claude-code-router", tags=TAGS)
def claude_code_router(session: nox.Session) -> None:
    """`qa conformance --start` on claude-code-router, over a Chat Completions upstream."""
    install(session)
    prefix = install_npm(session, "@musistudio/claude-code-router@2.0.0")
    session.env["NODE_MODULES"] = str(prefix / "node_modules")
    session.env["SCRATCH"] = str(Path(session.create_tmp()).absolute())
    folder = DOWNSTREAM / "claude_code_router"
    config = ["--config", str(folder / "qa.toml")]
    _conform(session, folder / "baseline.json", *config, label="claude-code-router")


@nox.session(name="downstream-profiles", tags=TAGS)
def profiles(session: nox.Session) -> None:
    """Each real client on the fake: its profile must still have the shapes that it sends."""
    install_clients(session)
    install_npm(session, "ai", "@ai-sdk/openai", "zod")
    install(session, *FRAMEWORKS, "openai-agents")
    session.env.update(QUIET)
    run_tests(session, "tests/downstream/test_profiles.py")


@nox.session(name="downstream-frameworks", tags=TAGS)
def frameworks(session: nox.Session) -> None:
    """LangChain and Pydantic AI: their agents on the fake, and their models through the bridges."""
    install(session, *FRAMEWORKS)
    run_tests(session, "tests/downstream/test_frameworks.py")
    for baseline in sorted(DOWNSTREAM.glob("frameworks/*.json")):
        provider = f"{baseline.parent / 'targets.py'}:{baseline.stem}"
        _conform(session, baseline, "--provider", provider, label=baseline.stem)
