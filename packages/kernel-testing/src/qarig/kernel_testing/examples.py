"""What `qa init` writes for each kind of agent server."""

from qarig.core import Clue, Example
from qarig.core.suites.example import UVICORN

_ASGI_APP = r"(?m:^(?P<name>\w+) = (FastAPI|Starlette)\()"
_LOOPBACK = "--host 127.0.0.1 --port {{port}}"
_SQLALCHEMY_URL = '"postgresql+asyncpg://${{DATABASE_URL#*://}}"'
_VERCEL_STREAM = (
    r"toUIMessageStreamResponse|createUIMessageStreamResponse|createAgentUIStreamResponse"
)
# Aegra's own lease is 30 s, and it looks for stuck runs every 120 s. A fault would wait for that.
_AEGRA = (
    "HOST=127.0.0.1 ENV_MODE=PRODUCTION REDIS_BROKER_ENABLED=true LEASE_DURATION_SECONDS=6 "
    "HEARTBEAT_INTERVAL_SECONDS=1 REAPER_INTERVAL_SECONDS=1 STUCK_PENDING_THRESHOLD_SECONDS=10 "
    f"uvicorn aegra_api.main:app {_LOOPBACK}"
)


def _asgi_app_with(words: str) -> str:
    return rf"(?s)\A(?=.*(?:{words})).*?{_ASGI_APP}"


EXAMPLE = Example(
    "An agent server. It gets PORT, DATABASE_URL and the fake model as OPENAI_BASE_URL.",
    {"start": "uvicorn app:app --port {port}"},
    [
        Clue(
            "aegra.json",
            r'"graphs"',
            {
                "driver": "langgraph",
                "start": f"AEGRA_CONFIG={{path}} {_AEGRA}",
                "stores": ["postgres", "redis"],
                "promises.recovery": 15,
            },
        ),
        Clue(
            "langgraph.json",
            r'"graphs"',
            {
                "driver": "langgraph",
                "start": f"langgraph dev --config {{path}} {_LOOPBACK} --no-browser --no-reload "
                "--allow-blocking --n-jobs-per-worker 20",
                "stores": [],
                "replicas": 1,
            },
        ),
        Clue(
            "*/agent.py",
            r"(?m)^root_agent\b",
            {
                "driver": "adk",
                "start": f"adk api_server {_LOOPBACK} --no-reload --session_service_uri "
                f"{_SQLALCHEMY_URL} --artifact_service_uri memory:// {{grandparent}}",
            },
        ),
        Clue("*.py", _asgi_app_with("ag_ui|AGUI"), {"driver": "ag-ui", "start": UVICORN}),
        Clue("*.py", _asgi_app_with("VercelAIAdapter"), {"driver": "vercel", "start": UVICORN}),
        Clue("*.py", _asgi_app_with(r"from a2a\b"), {"driver": "a2a", "start": UVICORN}),
        # Two development servers cannot share one `.next` folder.
        Clue(
            "route.[jt]s",
            _VERCEL_STREAM,
            {
                "driver": "vercel",
                "start": "npx --no next dev -H 127.0.0.1 -p {{port}}",
                "replicas": 1,
            },
        ),
        Clue(
            "*.*[jt]s",
            rf"(?s)\A(?=.*\.listen\().*(?:pipeUIMessageStreamToResponse|{_VERCEL_STREAM})",
            {"driver": "vercel", "start": "node {path}"},
        ),
        Clue("*.py", _ASGI_APP, {"start": UVICORN}, sure=False),
    ],
)
