import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from qarig.core import CannotRunError, Child, UsageError, stays_true_sync, wait_for_sync
from qarig.model_fake import FakeModel, Reply, ToolCall

pytest_plugins = ["pytester"]


def test_a_side_call_does_not_use_up_the_script(raw, fake_model):
    fake_model.script("first", "second")
    title = fake_model.rule("A title", regex="(?i)^write a title")
    said = [raw.say(text) for text in ("hi", "Write a title", "more")]
    assert said == ["first", "A title", "second"]
    assert title.used == 1


@pytest.mark.parametrize(
    ("when", "extra"),
    [
        ({"model": "big"}, {"model": "big"}),
        ({"system": "pirate"}, {"messages": [{"role": "system", "content": "Be a pirate."}]}),
        ({"tool": "t"}, {"tools": [{"type": "function", "function": {"name": "t"}}]}),
        ({"output_schema": True}, {"response_format": {"type": "json_object"}}),
        (
            {"turn": 2},
            {"messages": [{"role": r, "content": "x"} for r in ("user", "assistant", "user")]},
        ),
    ],
)
def test_conditions(raw, fake_model, when, extra):
    fake_model.rule("matched", **when)
    assert raw.say("hi") != "matched"
    assert raw.say("hi", **extra) == "matched"


def test_scripted_calls_get_arguments_that_fit(raw, fake_model, dialect):
    calls = [ToolCall(name="get_weather"), ToolCall(name="other", arguments={"a": 1})]
    fake_model.script(Reply(thinking="Hmm.", text="Wait.", tool_calls=calls))
    assert "Hmm." in raw.post(dialect, tools=True).text
    made, given = (json.loads(call.text) for call in fake_model.journal[0].answer.calls)
    assert (made["days"], given) == (2, {"a": 1})


def test_scripts_used_up_or_unused_fail_and_show_the_nearest(raw):
    with FakeModel(verify=False) as raw.fake:
        raw.fake.script("once", text="hi")
        raw.fake.script("never", text="hi", model="other")
        raw.say("hi")
        assert raw.post("chat", "hi").status_code == 400
    with pytest.raises(AssertionError) as raised:
        raw.fake.verify()
    used_up, unused = str(raised.value).splitlines()
    assert "is used up" in used_up
    assert "left unused" in unused
    assert "differs in model" in used_up
    assert "differs in model" in unused


def test_a_gate_holds_the_first_byte(raw, fake_model):
    gate = fake_model.hold("late")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(raw.say, "hi")
        assert gate.arrived_sync().request.text == "hi"
        stays_true_sync(lambda: not reply.done(), duration=0.1)
        gate.release()
        assert reply.result(10) == "late"


def test_a_gate_holds_after_some_deltas_and_sees_a_hang_up(raw, fake_model, dialect):
    gate = fake_model.hold("alpha beta gamma", after=2)
    with raw.open(dialect) as response:
        port = response.extensions["network_stream"].get_extra_info("client_addr")[1]
        exchange, seen = gate.arrived_sync(), ""
        for text in response.iter_text():
            if "beta" in (seen := seen + text):
                break
    assert "gamma" not in seen
    assert exchange.peer_port == port
    wait_for_sync(lambda: exchange.hung_up and gate.held == 0)


def test_closing_frees_held_clients(raw):
    with ThreadPoolExecutor() as pool:
        with FakeModel() as raw.fake:
            gate = raw.fake.hold()
            reply = pool.submit(raw.say, "hi")
            gate.arrived_sync()
        assert isinstance(reply.exception(10), httpx.TransportError)


@pytest.mark.parametrize("stream", [False, True])
def test_faults(raw, fake_model, dialect, stream):
    def post(**reply):
        fake_model.rule(Reply(text="alpha beta", **reply), times=1)
        return raw.post(dialect, stream=stream)

    def parse(response):
        return raw.events(response) if stream else response.json()

    with pytest.raises(httpx.RemoteProtocolError):
        post(fault="cut")
    with pytest.raises(json.JSONDecodeError):
        parse(post(fault="malformed"))
    assert len(post(fault="truncate").text) < len(post().text)
    assert "alpha" not in post(fault="empty").text
    assert "beta" in str(parse(post(delay=0.01, drip=0.001)))
    assert post(error="rate_limit").headers["retry-after"] == "1"


def test_a_stall_lasts_until_the_client_gives_up(raw, fake_model):
    fake_model.rule(Reply(fault="stall"))
    with httpx.Client(timeout=0.2) as raw.client, pytest.raises(httpx.ReadTimeout):
        raw.post("chat", stream=True)
    wait_for_sync(lambda: fake_model.journal[0].hung_up)


def test_the_journal_is_bounded_and_holds_no_key(raw, fake_model, http):
    key = "a-key-that-is-never-stored"
    fake_model.configure(journal_size=2)
    for name in ("x-api-key", "api-key", "x-goog-api-key"):
        assert key in raw.post("chat", f"echo:{key}", headers={name: key}).text
    assert [exchange.has_key(key) for exchange in fake_model.journal] == [True, True]
    assert key not in repr(fake_model.journal)
    assert key not in http.get(f"{fake_model.url}/_qa/journal").text


def test_control_over_http_in_an_isolated_session(raw, fake_model, http):
    script = {"when": {"text": "hi"}, "replies": [{"text": "held", "gate": "g"}]}
    url = http.post(f"{fake_model.url}/_qa/sessions", json={"scripts": [script]}).json()["url"]
    assert raw.say("hi") != "held"
    assert http.get(f"{url}/_qa/verify").status_code == 409
    path, body = raw.build("chat", "hi")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(http.post, url + path, json=body)
        assert http.post(f"{url}/_qa/gates/g/wait").json()["request"]["text"] == "hi"
        assert http.get(f"{url}/_qa/gates/g").json() == {"held": 1, "arrived": 1}
        http.post(f"{url}/_qa/gates/g/release")
        assert "held" in reply.result(10).text
    assert http.get(f"{url}/_qa/journal").json()["total"] == len(fake_model.journal) == 1
    assert http.post(f"{url}/_qa/wait", json={"count": 2, "timeout": 0}).status_code == 408
    assert (
        "did you mean 'reply'" in http.post(f"{url}/_qa/rules", json={"rules": [{"repyl": 1}]}).text
    )
    assert http.post(f"{url}/_qa/reset", headers={"origin": "http://a.test"}).status_code == 403
    assert http.delete(url).json() == {"problems": []}
    assert http.post(url + path, json=body).status_code == 404


@pytest.mark.parametrize(
    ("origin", "path", "admitted"),
    [
        ("http://localhost:5173", "/v1/chat/completions", True),
        ("http://[::1]:80", "/v1/models", True),
        ("https://localhost.example.test", "/v1/models", False),
        ("null", "/v1/models", False),
        ("http://localhost:5173", "/_qa/journal", False),
        ("http://localhost:5173", "", False),
    ],
)
def test_only_a_local_page_may_call_and_only_the_model(fake_model, origin, path, admitted):
    headers = {"origin": origin, "access-control-request-headers": "authorization"}
    asked, read = (
        httpx.request(method, fake_model.url + path, headers=headers)
        for method in ("OPTIONS", "GET")
    )
    assert asked.headers.get("access-control-allow-headers") == ("authorization" * admitted or None)
    assert read.headers.get("access-control-allow-origin") == (origin * admitted or None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[rules]]\nreply = "a"\n\n[[rules]]\nreply = "b"\nwhen = {txet = "x"}', r":6: .*'text'"),
        ('[[rules]]\nreply = "a"\nwhen.regex = "("', r":3: .*not a regular expression"),
        ('[options]\ndefects = ["D99"]', r":\d: .*D01 to D41"),
        ("[[rules]\n", r":1: not valid TOML"),
    ],
)
def test_a_bad_rules_file_gives_its_line_and_cause(fake_model, tmp_path, text, cause):
    (file := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        fake_model.load(file)


def test_a_recording_replays_in_another_dialect(raw, tmp_path, dialect):
    file, key = tmp_path / "saved.json", "the-real-key-12345"
    with FakeModel(key=key) as real, FakeModel() as raw.fake:
        call = ToolCall(name="get_weather", arguments={"city": "Bern"})
        real.script(f"one {key}", "two", Reply(thinking="Hm.", tool_calls=[call]))
        raw.fake.record(f"{real.url}/v1", file)
        headers = {"authorization": f"Bearer {key}"}
        assert key in raw.post(dialect, f"hi {key}", headers=headers).text
        raw.post(dialect, f"hi {key}", headers=headers, stream=True)
        raw.post(dialect, "weather?", headers=headers, stream=True, tools=True)
    assert key not in file.read_text()
    with FakeModel() as raw.fake:
        raw.fake.load(file)
        assert [raw.say("hi another-key") for _ in range(3)] == ["one [REDACTED]", "two", "two"]
        thought, use = raw.post("messages", "weather?", tools=True).json()["content"]
    assert (thought["thinking"], use["input"]) == ("Hm.", {"city": "Bern"})


def test_a_session_that_records_takes_no_other_to_the_real_endpoint(raw, tmp_path):
    with FakeModel() as real, FakeModel() as server:
        with server.session() as raw.fake:
            raw.fake.record(real.url, tmp_path / "saved.json")
            raw.say("recorded")
        with server.session() as raw.fake:
            raw.say("the next test")
    assert [exchange.request.text for exchange in real.journal] == ["recorded"]


def test_the_command_prints_its_origin_first(tmp_path, http):
    (rules := tmp_path / "rules.toml").write_text('[[rules]]\nreply = "from the file"')
    command = [sys.executable, "-m", "qarig.cli", "fake", "--rules", rules, "--defect", "d23"]
    with Child(command) as child:
        child.wait_ready_sync(lambda: "\n" in child.output)
        body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "x"}]}
        text = http.post(f"{child.output.strip()}/v1/chat/completions", json=body).text
    assert " file" in text
    assert "[DONE]" not in text
    assert child.returncode == 0


def test_the_fixture_under_anyio_and_an_unused_script(pytester):
    pytester.makepyfile("""
        import os, httpx, pytest

        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_async(fake_model, anyio_backend):
            async with httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"]) as client:
                await client.post("/responses", json={"model": "m", "input": "hi"})
            assert await fake_model.wait_for_request(text="hi")

        def test_unused(fake_model):
            fake_model.script("never")
    """)
    result = pytester.runpytest_subprocess("-p", "no:asyncio")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*left unused*"])


def test_require_request_says_where_the_target_must_call():
    with FakeModel() as fake:
        with pytest.raises(CannotRunError, match=f"saw no request.*{fake.url}/v1.*Try --live"):
            fake.require_request("Try --live")
        httpx.post(f"{fake.url}/v1/chat/completions", json={})
        fake.require_request()


def test_the_journal_tells_a_refusal_from_a_scripted_error(fake_model):
    fake_model.rule(Reply(error="invalid_request"))
    for messages in (7, [{"role": "user", "content": "hi"}]):
        body = {"model": "m", "messages": messages}
        httpx.post(f"{fake_model.url}/v1/chat/completions", json=body)
    assert [(e.status, e.refused) for e in fake_model.journal] == [(400, True), (400, False)]


def test_a_wrong_route_is_named_when_no_request_came(fake_model):
    httpx.post(f"{fake_model.url}/v1/complete")
    assert "It asked for POST /v1/complete" in fake_model.no_request_message()


def test_a_storm_of_signals_ends_the_command():
    for _ in range(3):
        command = [sys.executable, "-m", "qarig.cli", "fake"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as fake:
            try:
                assert fake.stdout.readline().startswith(b"http://")
                for _ in range(20_000):
                    fake.terminate()
                assert fake.wait(20) in (0, -signal.SIGTERM)
            finally:
                fake.kill()
