import asyncio
import contextlib
import sys

import pytest

from qarig.core import UsageError, free_port
from qarig.model_fake import FakeModel, Reply

SSE = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
KEY = "the-key-of-this-test-0001"


@contextlib.asynccontextmanager
async def serving(answer):
    tasks = []

    async def handle(reader, writer):
        tasks.append(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            await reader.read(1 << 20)
            await answer(writer)

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


async def html(writer):
    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: 6\r\n\r\n<html>")


async def stall(writer):
    await asyncio.Event().wait()


def for_ever(piece, start=b""):
    async def answer(writer):
        writer.write(SSE + start)
        while not writer.is_closing():
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(0)

    return answer


@pytest.mark.parametrize(
    ("answer", "check_id", "said"),
    [
        (html, "chat.http.content-type", "text/html"),
        (stall, "chat.http.completes", "did not begin"),
        (for_ever(b'data: {"id": "", "object": ""}\n\n' * 500), "chat.http.completes", "events"),
        (for_ever(b"x" * (1 << 20), b"data: "), "chat.http.completes", "8 MiB"),
    ],
    ids=["html", "stall", "endless", "one line"],
)
async def test_a_hopeless_endpoint_gets_one_clear_finding(check, answer, check_id, said):
    async with serving(answer) as url:
        timeout = 0.3 if answer is stall else None
        report, findings = await check(url=url, api="chat", model="m", timeout=timeout)
    assert said in findings[check_id].summary
    assert findings.keys() <= {check_id, "chat.models.list"}
    assert report.exit_status == 1


async def test_what_is_no_model_api_cannot_run(check):
    async with serving(html) as url:
        assert "HTML" in (await check(url=url))[0].run.error
    report, _ = await check(url=f"http://127.0.0.1:{free_port()}")
    assert "Is the server running" in report.run.error
    assert report.exit_status == 3


async def test_a_start_command_that_exits_shows_its_log(check):
    report, _ = await check(start=f"{sys.executable} -c 'raise SystemExit(\"no config\")'")
    assert "no config" in report.run.error
    assert report.exit_status == 3


async def test_the_key_is_sent_but_never_written(check, fake_model, monkeypatch, tmp_path):
    fake_model.configure(key=KEY)
    assert "QA_API_KEY" in (await check("chat.text.reply", url=fake_model.url))[0].run.error
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("TEAM", "team-of-this-test")
    fake_model.rule(Reply(error="server", message=f"{KEY} team-of-this-test"), stream=True)
    settings = {"url": f"{fake_model.url}/v1/", "key_env": "MY_KEY", "headers": {"X-Team": "$TEAM"}}
    _, findings = await check("chat.text.reply", **settings)
    assert "[REDACTED] [REDACTED]" in findings["chat.text.reply"].summary
    assert fake_model.journal[-1].headers["x-team"] == "team-of-this-test"
    assert not any(KEY in file.read_text() for file in (tmp_path / "run").iterdir())


async def test_a_redirect_to_another_origin_is_not_followed(check, monkeypatch):
    monkeypatch.setenv("QA_API_KEY", KEY)
    with FakeModel() as elsewhere:

        async def redirect(writer):
            target = f"{elsewhere.url}/v1/chat/completions"
            writer.write(
                f"HTTP/1.1 307 X\r\nlocation: {target}\r\ncontent-length: 0\r\n\r\n".encode()
            )

        async with serving(redirect) as url:
            report, _ = await check(url=url, api="chat", model="m")
    assert "must not get the key" in report.run.error
    assert elsewhere.journal == []


async def test_the_budget_is_announced_and_kept(check, fake_model):
    report, _ = await check(url=fake_model.url, api="chat", budget=1500)
    assert "at most 1,500 tokens" in report.run.notices[0]
    assert (
        0
        < sum(e.answer.usage.input + e.answer.usage.output for e in fake_model.journal if e.answer)
        <= 1500
    )
    assert any("--budget" in result.summary for result in report.results)


async def test_a_rate_limit_is_waited_out(check, fake_model):
    fake_model.rule(Reply(error="rate_limit", retry_after=0.05), times=2)
    report, _ = await check("chat.text.reply", "chat.errors.retry-after", url=fake_model.url)
    assert report.counts == {"pass": 2}


async def test_only_the_reuse_checks_keep_a_connection(check, fake_model):
    await check(url=fake_model.url, api="chat")
    kept = [e for e in fake_model.journal if e.headers["connection"] != "close"]
    assert (len(kept), len({exchange.peer_port for exchange in kept})) == (16, 2)


async def test_a_prefix_reaches_azure_paths(check, fake_model):
    report, _ = await check(
        "chat.text.reply", url=fake_model.url, prefix="/openai/deployments/d", model="d"
    )
    assert report.exit_status == 0
    assert fake_model.journal[0].path == "/openai/deployments/d/chat/completions"


@pytest.mark.parametrize(
    "settings", [{"key_env": "NOT_SET_1"}, {"headers": {"a": "b\nc: d"}}, {"ca_bundle": "no.pem"}]
)
async def test_bad_settings_are_usage_errors(check, fake_model, settings):
    with pytest.raises(UsageError):
        await check(url=fake_model.url, **settings)
