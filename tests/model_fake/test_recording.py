import contextlib
import json
import os

import httpx
import openai
import pytest

from qarig.model_fake import FakeModel, Reply, ToolCall


@pytest.fixture
def record(raw, tmp_path):
    """Run a conversation on a real endpoint, and leave `raw` on a replay of it."""
    with contextlib.ExitStack() as stack:

        def run(talk, *replies):
            with FakeModel() as real, FakeModel() as raw.fake:
                for reply in replies:
                    real.rule(reply, times=1)
                raw.fake.record(real.url, tmp_path / "saved.json")
                seen = talk()
            raw.fake = stack.enter_context(FakeModel(verify=False))
            raw.fake.load(tmp_path / "saved.json")
            return seen

        yield run


def test_a_miss_fails_and_shows_the_nearest_recording(raw, record):
    record(lambda: [raw.say("Is the shop open?"), raw.say("tea?")], "Yes.", "Green.")
    assert raw.say("tea?") == "Green."
    assert raw.post("chat", "coffee?").status_code == 400
    with pytest.raises(AssertionError, match=r"'coffee\?'.*nearest is turn 1: 'tea\?'"):
        raw.fake.verify()


def test_a_chain_of_responses_replays_whole_and_only_with_the_same_results(raw, record):
    def talk(result="12 degrees"):
        with openai.OpenAI(base_url=f"{raw.fake.url}/v1", max_retries=0) as client:
            last = client.responses.create(model="m", input="Weather?")
            call_id, texts = last.output[0].call_id, []
            output = [{"type": "function_call_output", "call_id": call_id, "output": result}]
            for said in (output, "And then?", "And then?"):
                request = {"model": "m", "input": said, "previous_response_id": last.id}
                with client.responses.stream(**request) as stream:
                    texts.append((last := stream.get_final_response()).output_text)
            return texts

    assert record(talk, ToolCall(name="look"), "Cold.", "Rain.", "Sun.") == talk()
    with pytest.raises(openai.BadRequestError, match="differs in the tool results"):
        talk("30 degrees")


@pytest.mark.parametrize(
    "reply",
    [
        Reply(text="one two", stop="max_tokens"),
        Reply(text="one two", stop="content_filter"),
        Reply(text="", stop="PROMPT_BLOCKED"),
        Reply(text="one two three", fault="truncate", after=2),
        Reply(text="one two three", fault="cut", after=2),
        Reply(text="one two three", fault="stream_error", after=2),
        Reply(error="context_overflow"),
    ],
    ids=lambda reply: reply.stop or reply.fault or reply.error,
)
def test_a_cut_or_blocked_reply_replays_as_such(raw, record, dialect, reply):
    def talk():
        text = ""
        with contextlib.suppress(httpx.RemoteProtocolError), raw.open(dialect) as response:
            for chunk in response.iter_text():
                text += chunk
            text += "the connection ended well"
        signs = ("two", "three", "error", "ended well", "length", "filter", "SAFETY", "refusal")
        return response.status_code, [s for s in (*signs, "MAX_", "STOP", "end_turn") if s in text]

    assert record(talk, reply) == talk()


def test_embeddings_are_recorded(raw, record):
    def talk():
        with openai.OpenAI(base_url=f"{raw.fake.url}/v1") as client:
            return client.embeddings.create(model="e", input="tea").data[0].embedding

    assert record(talk, Reply(embeddings=[[0.5, -2]])) == talk() == [0.5, -2]


def test_what_cannot_be_saved_is_a_failure(http, tmp_path, capsys):
    with FakeModel() as real, FakeModel(verify=False) as fake:
        fake.record(real.url, tmp_path / "saved.json")
        http.post(f"{fake.url}/v1/audio/speech", json={})
        with pytest.raises(AssertionError, match="/v1/audio/speech was NOT RECORDED"):
            fake.verify()
    assert "NOT RECORDED" in capsys.readouterr().err


MARKED = """
import openai, os, pytest

@pytest.mark.qa_record({url!r})
def test_it():
    with openai.OpenAI(max_retries=0) as client:
        for text in os.environ["ASK"].split():
            assert client.responses.create(model="m", input=text).output_text == text.upper()
"""


def test_each_test_has_its_recording_and_the_modes_of_vcr(pytester, monkeypatch):
    key = "the-real-key-12345"
    with FakeModel(key=key) as real:
        real.rule(lambda request: request.text.upper())
        pytester.makepyfile(test_shop=MARKED.format(url=real.url))
        monkeypatch.setenv("OPENAI_API_KEY", key)
        for mode, asked, status, calls in [
            ("none", "tea", 1, 0),
            ("once", "tea", 0, 1),
            ("once", "tea coffee", 1, 1),
            ("new_episodes", "tea coffee", 0, 2),
            ("none", "tea coffee", 0, 2),
            ("all", "tea", 0, 3),
        ]:
            monkeypatch.setenv("ASK", asked)
            done = pytester.runpytest_inprocess("-pno:asyncio", f"--qa-record={mode}")
            assert (mode, done.ret, len(real.journal)) == (mode, status, calls)
    saved = (pytester.path / "recordings/test_shop/test_it.json").read_text()
    assert (key in saved, len(json.loads(saved)["rules"])) == (False, 1)


AT_IMPORT = """
import openai, pytest
from conftest import CLIENT

SHARED = openai.AsyncOpenAI(max_retries=0)

@pytest.mark.parametrize("word", "abcd")
async def test_own_rules(fake_model, word):
    fake_model.rule(word)
    assert CLIENT.responses.create(model="m", input="hi").output_text == word
    assert (await SHARED.responses.create(model="m", input="hi")).output_text == word
    assert len(fake_model.journal) == 2
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_a_client_made_at_import_is_served_by_the_running_test(pytester, monkeypatch, workers):
    for name in [name for name in os.environ if name.startswith("OPENAI")]:
        monkeypatch.delenv(name)
    pytester.makeini("[pytest]\nqa_fake_env = true\nasyncio_mode = auto")
    pytester.makeconftest("import openai\nCLIENT = openai.OpenAI(max_retries=0)")
    pytester.makepyfile(AT_IMPORT)
    pytester.runpytest_subprocess("-n", workers, timeout=120).assert_outcomes(passed=4)
