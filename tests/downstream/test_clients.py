import runpy
from pathlib import Path

import pytest

from qarig.model_fake import ToolCall

CLIENTS = runpy.run_path(str(Path(__file__).with_name("clients.py")))


def report(request):
    return f"It said: {request.result_text}"


def test_claude_code_finishes_a_tool_turn_and_resumes(fake_model, tmp_path):
    (tmp_path / "work").mkdir()
    (note := tmp_path / "work/note.txt").write_text("WALNUT")
    read = ToolCall(name="Read", arguments={"file_path": str(note)})
    fake_model.script(read, report, "Still here.", tool="Read")
    assert "WALNUT" in CLIENTS["claude"](fake_model, tmp_path, "-p", "Read the note")
    assert "Still here." in CLIENTS["claude"](fake_model, tmp_path, "--continue", "-p", "Again")
    assert "WALNUT" in fake_model.journal[-1].request.prompt
    assert {exchange.status for exchange in fake_model.journal} == {200}


def test_codex_finishes_a_tool_turn_and_resumes_on_its_default_model(fake_model, tmp_path):
    run = ToolCall(name="exec", arguments='text("WAL" + "NUT")')
    fake_model.script(run, report, "Still here.", tool="exec")
    assert "WALNUT" in CLIENTS["codex"](fake_model, tmp_path, "Compute it")
    assert "Still here." in CLIENTS["codex"](fake_model, tmp_path, "resume", "--last", "Again")
    assert "WALNUT" in fake_model.journal[-1].request.prompt
    assert {exchange.status for exchange in fake_model.journal} == {200}


@pytest.mark.parametrize("word", "abc")
async def test_openai_agents_works_test_after_test(fake_model, word):
    from agents import Agent, Runner, set_tracing_disabled

    set_tracing_disabled(True)
    fake_model.rule(word)
    assert (await Runner.run(Agent(name="a"), "Hi")).final_output == word
