"""The HTTP routes that qarig serves, as lines of the public surface."""

import re
from collections.abc import Iterator

import httpx
from fastapi import FastAPI

from qarig.kernel_testing import kernel_config
from qarig.model_fake import FakeModel
from qarig.plugin_platform import Platform, admin_router
from qarig.reference import kernel
from qarig.reference.composed import export
from qarig.reference.tutor import app as tutor

_VERTEX = "/v1/projects/P/locations/L"
_OPENAI = ["", "/v1", "/openai", "/openai/v1", "/openai/deployments/fake-1", "/v1beta/openai"]
_OPENAI += [f"{_VERTEX}/endpoints/openapi"]
_GOOGLE = [
    "/v1",
    "/v1beta",
    "/v1alpha",
    "/v1beta1/publishers/google",
    f"{_VERTEX}/publishers/google",
]

# The fake matches paths by pattern and cannot list them, so it is asked for one of each.
# A new route needs its line here.
FAKE_ROUTES = [
    "GET /",
    *(
        f"POST {base}/{action}"
        for base in _OPENAI
        for action in ("chat/completions", "responses", "responses/input_tokens", "embeddings")
    ),
    *(f"POST /v1/{action}" for action in ("moderations", "responses/compact", "conversations")),
    *(
        f"POST /model/fake-1/{action}"
        for action in ("converse", "converse-stream", "invoke", "invoke-with-response-stream")
    ),
    *(f"POST /v1beta/models/fake-1:{action}" for action in ("embedContent", "batchEmbedContents")),
    *(
        f"POST {base}/{action}"
        for base in ("", "/v1", "/anthropic/v1")
        for action in ("messages", "messages/count_tokens")
    ),
    *(
        f"POST {_VERTEX}/publishers/anthropic/models/{action}"
        for action in ("fake-1:rawPredict", "fake-1:streamRawPredict", "count-tokens:rawPredict")
    ),
    *(
        f"POST {base}/models/fake-1:{action}"
        for base in _GOOGLE
        for action in ("generateContent", "streamGenerateContent", "countTokens")
    ),
    *(
        f"GET {base}/models{one}"
        for base in ("", "/v1", "/v1beta", "/openai", "/openai/v1", "/v1beta/openai")
        for one in ("", "/fake-1")
    ),
    *(f"GET /_qa/{name}" for name in ("journal", "verify", "gates/NAME")),
    *(f"POST /_qa/{name}" for name in ("wait", "gates/NAME/wait", "gates/NAME/release")),
    *(f"POST /_qa/{name}" for name in ("sessions", "rules", "reset")),
    "PATCH /_qa/options",
    "POST /_qa/sessions/ID/v1/chat/completions",
    "GET /_qa/sessions/ID/_qa/journal",
    "DELETE /_qa/sessions/ID",
]


def served_by_the_fake(routes: list[str]) -> Iterator[str]:
    """Any answer but 404 counts: a route that refuses the body exists."""
    with FakeModel() as fake, httpx.Client(base_url=fake.url, trust_env=False) as client:
        session = client.post("/_qa/sessions").json().get("id", "none")
        for route in routes:
            method, path = route.replace("/ID", f"/{session}").split()
            if client.request(method, path, json={"timeout": 0}).status_code != 404:
                yield route


def declared_by(app: FastAPI) -> Iterator[str]:
    """Without the names of a path's parameters, which no client sees."""
    for path, methods in app.openapi()["paths"].items():
        yield from (f"{method.upper()} {re.sub('{.*?}', '*', path)}" for method in methods)


def route_lines() -> list[str]:
    admin = FastAPI()
    admin.include_router(admin_router(Platform(), token="a-made-up-admin-token"))
    config = kernel_config("postgresql://127.0.0.1/unused")
    plain = set(declared_by(kernel.create_app(config)))
    servers = {
        "fake": served_by_the_fake(FAKE_ROUTES),
        "plugins": declared_by(admin),
        "kernel": plain,
        "composed": set(declared_by(kernel.create_app(config, routers=[export.router]))) - plain,
        "tutor": declared_by(tutor.create_app()),
    }
    return [f"route {server} {route}" for server, routes in servers.items() for route in routes]
