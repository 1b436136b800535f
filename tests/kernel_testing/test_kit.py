import asyncio
import base64
import contextlib
import logging
import os

import pytest
from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse

from qarig.core import CannotRunError, GuardError
from qarig.kernel_testing import StepError, create_org, kernel_config, start_kernel, sync

DSN = "postgresql://127.0.0.1/unused"
logger = logging.getLogger("a.kernel")


def make_app(config):
    @contextlib.asynccontextmanager
    async def lifespan(app):
        logger.warning("starting")
        app.state.up = True
        yield
        app.state.up = False

    app, go_on = FastAPI(lifespan=lifespan), asyncio.Event()

    @app.api_route("/api/v1/echo", methods=["GET", "POST"])
    def echo(request: Request):
        logger.warning("echoing")
        csrf = request.headers.get("x-capybara-csrf")
        return {"cookies": request.cookies, "csrf": csrf, "key": os.environ.get("VENDOR_KEY")}

    @app.post("/cookie")
    def cookie(value: str):
        return Response(headers={"set-cookie": value})

    @app.post("/api/v1/orgs")
    def orgs():
        return Response('{"error": "no", "api_key": "sk-' + "a1B2" * 8 + '"}', 500)

    @app.post("/go")
    async def go():
        go_on.set()

    @app.get("/stream")
    def stream():
        async def events():
            yield "id: 1\ndata: first\n\n"
            await go_on.wait()
            yield "data: second\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    return app


def test_the_config_and_its_overrides():
    config = kernel_config(
        DSN,
        redis_url="redis://127.0.0.1:1",
        http={"host": "::1"},
        runtime={"job_lock_ms": 5},
        marketplaces={"official": {"url": "http://127.0.0.1:1"}, "mine": {"enabled": True}},
    )
    assert len(base64.b64decode(config.pop("master_key"))) == 32
    assert config == {
        "db": {"url": DSN, "pool_max": 5},
        "redis": {"url": "redis://127.0.0.1:1"},
        "http": {"host": "::1"},
        "extension_permissions": {"auto_approve": True},
        "runtime": {"job_lock_ms": 5, "stalled_interval_ms": 1000},
        "marketplaces": {
            "official": {"enabled": False, "url": "http://127.0.0.1:1"},
            "mine": {"enabled": True},
        },
    }
    assert kernel_config(DSN)["runtime"]["job_lock_ms"] == 2000
    assert kernel_config(DSN)["http"] == {"port": 0}


@pytest.mark.parametrize(
    "config", [{}, kernel_config(DSN, marketplaces={"official": {"enabled": True}})]
)
async def test_the_real_marketplace_is_refused_before_anything_is_made(config):
    with pytest.raises(GuardError, match=r"kernel_config.*enabled.*url.*allow_marketplace"):
        await start_kernel(lambda _: pytest.fail("it was made"), config).__aenter__()
    async with start_kernel(make_app, config, allow_marketplace=True) as kernel:
        assert kernel.app.state.up
    assert not kernel.app.state.up


@pytest.mark.parametrize("logs", ["discard", "capture"])
async def test_a_kernel_has_its_own_environment_and_logs(monkeypatch, caplog, logs):
    monkeypatch.setenv("VENDOR_KEY", "the user's")
    async with start_kernel(make_app, kernel_config(DSN), logs=logs) as kernel:
        assert (await kernel.client().get("echo")).json()["key"] is None
        logger.warning("the test's own")
    assert os.environ["VENDOR_KEY"] == "the user's"
    assert caplog.messages == ["the test's own"]
    said = [record.getMessage() for record in kernel.logs]
    assert said == (["starting", "echoing"] if logs == "capture" else [])


async def test_a_lifespan_that_fails_gives_its_cause():
    @contextlib.asynccontextmanager
    async def lifespan(app):
        raise KeyError("no table")
        yield

    with pytest.raises(CannotRunError, match="did not start: KeyError: 'no table'"):
        await start_kernel(lambda _: FastAPI(lifespan=lifespan), kernel_config(DSN)).__aenter__()


async def test_cookies_and_the_csrf_header():
    async with start_kernel(make_app, kernel_config(DSN)) as kernel:
        client, other = kernel.client(), kernel.client()
        past = "Expires=Thu, 01 Jan 1970 00:00:01 GMT"
        for value in (
            "a=1; Secure",
            "b=2",
            "c=3",
            "b=; Max-Age=0",
            f"c=; {past}",
            "d=4; Max-Age=99",
        ):
            await client.post("/cookie", params={"value": value})
        assert (await client.get("echo")).json()["cookies"] == {"a": "1", "d": "4"}
        next(cookie for cookie in client.cookies if cookie.name == "d").expires -= 100
        assert (await client.get("echo")).json()["cookies"] == {"a": "1"}
        assert (await other.get("echo")).json() == {"cookies": {}, "csrf": None, "key": None}
        assert (await client.post("echo")).json()["csrf"] == "1"
        assert (await client.post("echo", csrf=False)).json()["csrf"] is None


async def test_an_unexpected_status_names_the_step_and_hides_secrets():
    async with start_kernel(make_app, kernel_config(DSN)) as kernel:
        with pytest.raises(
            StepError, match=r'create_org: POST /api/v1/orgs gave 500.*"no"'
        ) as error:
            await create_org(kernel.client())
    assert "a1B2" not in str(error.value)


def test_a_stream_is_live_also_for_a_sync_test():
    with sync.start_kernel(make_app, kernel_config(DSN), env={"VENDOR_KEY": "given"}) as kernel:
        client = kernel.client()
        assert client.get("echo").json()["key"] == "given"
        with client.stream("/stream") as events:
            assert next(events).data == "first"
            client.post("/go")
            assert [event.data for event in events] == ["second"]
