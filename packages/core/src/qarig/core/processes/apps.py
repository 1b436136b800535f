"""Starts the user's app so that it reaches the fake model and no paid one."""

import os
import re
import secrets
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from qarig.core.documents.sections import Section
from qarig.core.errors import CannotRunError
from qarig.core.processes.child import Child
from qarig.core.processes.ports import free_port, is_listening, listening_addresses
from qarig.core.sanitize import current_sanitizer, register_secret

_VENDORS = (
    "OPENAI|ANTHROPIC|CLAUDE|AZURE_OPENAI|AZURE_AI|GEMINI|GOOGLE_GEMINI|GOOGLE_GENAI|GOOGLE_VERTEX"
    "|VERTEXAI|GROQ|XAI|MISTRAL|COHERE|DEEPSEEK|OPENROUTER|TOGETHER|TOGETHERAI|FIREWORKS|MOONSHOT"
    "|DASHSCOPE|PERPLEXITY|CEREBRAS|REPLICATE|AWS"
)
_USERS_OWN = re.compile(
    rf"(?:{_VENDORS})_(?:\w*_)?(?:KEY|KEY_ID|TOKEN\w*|URL|BASE|HOST|ENDPOINT|PROXY|HEADERS|PROFILE)"
    r"|AZURE_API_\w+|GOOGLE_API_KEY|GOOGLE_APPLICATION_CREDENTIALS|GOOGLE_GENAI_USE_\w+"
    r"|CO_API_KEY|HF_TOKEN"
)
# NiceGUI starts in its own test mode when it sees PYTEST_CURRENT_TEST.
_WITHHELD = ("DATABASE_URL", "REDIS_URL", "PYTEST_CURRENT_TEST")
_EXPLAIN_AFTER = 10.0
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
    "TRACELOOP_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "NEXT_TELEMETRY_DISABLED": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "AGNO_TELEMETRY": "false",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


class ProcessSettings(Section):
    """A process that runs beside the app, such as a worker, a UI or a gateway."""

    name: str = Field(pattern=r"^[A-Za-z]\w*$")
    """The others find it as `{NAME_PORT}` and `{NAME_URL}`, and in variables of those names."""
    start: str
    """Its shell command."""
    ready: str | None = None
    """A path that answers below 500 once ready, or `port`. Unset, nothing is waited for."""
    env: dict[str, str] = Field(default_factory=dict)
    """Variables for it alone."""
    cwd: Path | None = None
    """Its folder, if not the app's."""
    after: bool = False
    """Start it once the app is ready, instead of before the app."""


class AppSettings(Section):
    """The keys of every suite that can start the user's app."""

    start: str | None = None
    """A shell command. It may hold `{port}`, and gets `PORT` and the fake model's variables."""
    ready: str = "/"
    """A path that answers below 500 once the app is ready, or `port` for an open port."""
    start_timeout: float = Field(60.0, gt=0)
    """Seconds that each process has to get ready."""
    cwd: Path | None = None
    """The folder that the command runs in."""
    env: dict[str, str] = Field(default_factory=dict)
    """More variables. `{NAME}` stands for one that qarig sets, such as `{OPENAI_BASE_URL}`."""
    pass_env: tuple[str, ...] = ()
    """Your own vendor keys and endpoints that the app may see."""
    processes: tuple[ProcessSettings, ...] = ()
    """Further processes, each with its own port and readiness."""
    fake_tls: bool = False
    """The fake model serves HTTPS. The app trusts it through `SSL_CERT_FILE` and its like."""


@dataclass(frozen=True)
class App:
    port: int
    child: Child
    beside: Mapping[str, "App"]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def model_variables(origin: str, *, key: str | None = None) -> dict[str, str]:
    """The variables that send every common SDK to `origin`. A key made up here is registered."""
    if key is None:
        register_secret(key := f"sk-qarig-{secrets.token_hex(16)}")
    vendors = ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "AZURE_OPENAI")
    at_origin = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")
    bedrock = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL")
    return {
        **{f"{vendor}_API_KEY": key for vendor in vendors},
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{origin}/v1"),
        **dict.fromkeys((*at_origin, "GOOGLE_GEMINI_BASE_URL", "AZURE_OPENAI_ENDPOINT"), origin),
        # With Azure's variables beside OpenAI's, the SDK's module-level client must be told which.
        "OPENAI_API_TYPE": os.environ.get("OPENAI_API_TYPE", "openai"),
        **dict.fromkeys(bedrock, origin),
        # Not a bearer token, which boto3 refuses to send without TLS.
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), key),
    }


def leads_to_vendor(variable: str) -> bool:
    """Whether a variable holds a vendor's key or endpoint."""
    return _USERS_OWN.fullmatch(variable.upper()) is not None


def fill_placeholders(template: str, variables: Mapping[str, str]) -> str:
    """Braces that name no variable of ours belong to the shell or to JSON, and stay."""
    return re.sub(
        r"(?<!\$)\{(\w+)\}", lambda match: variables.get(match[1].upper(), match[0]), template
    )


def app_environment(
    ours: Mapping[str, str], own: Mapping[str, str], pass_env: Sequence[str]
) -> dict[str, str]:
    """Our environment without the user's keys and stores, plus our variables and the app's own."""
    no_proxy = ",".join(filter(None, [os.environ.get("NO_PROXY"), "127.0.0.1,localhost"]))
    env = {
        **{
            key: value
            for key, value in os.environ.items()
            if not leads_to_vendor(key) and key not in _WITHHELD
        },
        **NO_TELEMETRY,
        "PYTHONUNBUFFERED": "1",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
        **ours,
        **{key: os.environ[key] for key in pass_env if key in os.environ},
        **{key: fill_placeholders(value, ours) for key, value in own.items()},
    }
    # A key in the config's `env` is not in our own environment, so the run has not seen it yet.
    current_sanitizer().register_environment(env)
    return env


def launch(
    settings: AppSettings,
    variables: Mapping[str, str],
    *,
    port: int,
    name: str = "the start command",
    log: Path | None = None,
) -> Child:
    """Start `settings.start` alone, without waiting for it."""
    assert settings.start is not None
    ours = {**variables, "PORT": str(port)}
    env = app_environment(ours, settings.env, settings.pass_env)
    return Child(
        fill_placeholders(settings.start, ours), name=name, env=env, cwd=settings.cwd, log=log
    )


async def wait_until_ready(child: Child, port: int, settings: AppSettings) -> None:
    path = None if settings.ready == "port" else "/" + settings.ready.lstrip("/")
    explain_at: float | None = time.monotonic() + _EXPLAIN_AFTER

    async def ready() -> bool:
        nonlocal explain_at
        due = explain_at is not None and time.monotonic() > explain_at
        # Before the probe, so that an app that gets ready in between is not blamed.
        cause = await _why_not_ready(child, port, path) if due else None
        if await is_listening(port, path):
            return True
        if cause:
            explain_at, note = None, f"qa: still waiting for {child.name}. {cause}"
            print(current_sanitizer().redact_message(note), file=sys.stderr)
        return False

    try:
        await child.wait_ready(ready, timeout=settings.start_timeout)
    except CannotRunError as error:
        if not child.running:
            raise
        raise CannotRunError(f"{error}\n{await _why_not_ready(child, port, path)}") from None


async def _why_not_ready(child: Child, port: int, path: str | None) -> str:
    if path and await is_listening(port):
        return f"GET {path} gets no answer below 500. Name another path as `ready`, or `port`."
    addresses = listening_addresses(child.pids())
    if hosts := sorted(host for host, number in addresses if number == port):
        return f"It listens on {', '.join(hosts)}, and qarig calls 127.0.0.1. Make that its host."
    if others := sorted({number for _, number in addresses}):
        return (
            f"It listens on port {', '.join(map(str, others))}, but was given {port}. "
            "Put {port} in the command, or make it read the variable PORT."
        )
    return f"It has not opened its port, {port}. If it is slow to start, raise `start_timeout`."


@asynccontextmanager
async def start_app(
    settings: AppSettings,
    variables: Mapping[str, str],
    *,
    logs: Path | None = None,
    port: int | None = None,
) -> AsyncIterator[App]:
    """Start the app and the processes beside it, wait until they are ready, and end them after."""
    ports = {"app": port or free_port()} | {p.name: free_port() for p in settings.processes}
    shared = dict(variables)
    for name, number in ports.items():
        shared[f"{name.upper()}_PORT"] = str(number)
        shared[f"{name.upper()}_URL"] = f"http://127.0.0.1:{number}"
    beside: dict[str, App] = {}

    async with AsyncExitStack() as stack:

        async def start(name: str, own: AppSettings) -> Child:
            title = "the start command" if name == "app" else f"the process {name!r}"
            log = logs / f"{name}.log" if logs else None
            child = launch(own, shared, port=ports[name], name=title, log=log)
            await stack.enter_async_context(child)
            if own.ready:
                await wait_until_ready(child, ports[name], own)
            return child

        async def start_beside(*, after: bool) -> None:
            for process in (p for p in settings.processes if p.after == after):
                changes = {
                    "start": process.start,
                    "ready": process.ready or "",
                    "env": settings.env | process.env,
                    "cwd": process.cwd or settings.cwd,
                }
                child = await start(process.name, settings.model_copy(update=changes))
                beside[process.name] = App(ports[process.name], child, {})

        await start_beside(after=False)
        child = await start("app", settings)
        await start_beside(after=True)
        yield App(ports["app"], child, beside)
