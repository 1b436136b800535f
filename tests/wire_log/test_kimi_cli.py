import pytest

from qarig.wire_log import Context, text_of
from qarig.wire_log.replay.kimi_cli import SUMMARY_NOT_LOGGED as SUMMARY


def texts(records):
    return [text_of(message) for message in Context(records).messages]


@pytest.fixture
def cli(logs):
    return logs.cli


def said(cli, text):
    return cli("ContentPart", type="text", text=text)


def turn(cli, prompt, *events):
    return [cli("TurnBegin", user_input=prompt), *events, cli("TurnEnd")]


def exchange(cli, prompt, reply):
    return turn(cli, prompt, cli("StepBegin"), said(cli, reply))


def call(cli, arguments="{}"):
    return cli("ToolCall", id="t", function={"name": "Agent", "arguments": arguments})


def result(cli, output):
    return cli("ToolResult", tool_call_id="t", return_value={"output": output})


def compaction(cli):
    return [cli("CompactionBegin"), cli("CompactionEnd")]


def test_streamed_pieces_are_joined_and_a_failure_keeps_its_message(cli):
    failure = {"is_error": True, "output": "", "message": "blocked"}
    records = [
        *exchange(cli, "run", "O")[:-1],
        said(cli, "K"),
        call(cli, '{"a"'),
        cli("ToolCallPart", arguments_part=":1}"),
        cli("ToolResult", tool_call_id="t", return_value=failure),
    ]
    _, reply, answer = Context(records).messages
    assert texts(records) == ["run", "OK", "blocked"]
    assert reply["toolCalls"][0]["arguments"] == '{"a":1}'
    assert answer["isError"]


def test_of_a_subagent_only_the_result_reaches_its_parent(logs, cli):
    inner = [
        *turn(cli, "inner", cli("StepBegin"), call(cli), result(cli, "x"), *compaction(cli)),
        *turn(cli, "/clear"),
    ]
    before = [*exchange(cli, "q1", "a1"), *exchange(cli, "q2", "a2")[:-1], call(cli)]
    wrapped = [logs.subagent("t", record) for record in inner]
    assert texts([*before, *wrapped, result(cli, "done")]) == ["q1", "a1", "q2", "a2", "done"]


def test_a_compaction_in_a_step_keeps_two_messages_with_their_results(cli):
    first_step = [cli("StepBegin"), said(cli, "a2"), call(cli), result(cli, "r")]
    second_step = [cli("StepBegin"), *compaction(cli), said(cli, "a3")]
    records = [*exchange(cli, "q1", "a1"), *turn(cli, "q2", *first_step, *second_step)]
    assert texts(records) == [SUMMARY, "q2", "a2", "r", "a3"]
    assert Context(records).messages[0]["origin"] == {"kind": "compaction_summary"}


def test_a_compaction_that_failed_or_had_nothing_to_drop_changes_nothing(cli):
    one = exchange(cli, "q1", "a1")
    assert texts([*one, *turn(cli, "/compact", *compaction(cli))]) == ["q1", "a1"]
    failed = turn(cli, "q2", cli("StepBegin"), cli("CompactionBegin"), cli("StepInterrupted"))
    assert texts([*one, *failed]) == ["q1", "a1", "q2"]


def test_local_commands_and_what_they_print_stay_out(cli):
    records = [*exchange(cli, "q1", "a1"), *exchange(cli, "q2", "a2")]
    records += turn(cli, "/compact keep names", *compaction(cli), said(cli, "Compacted."))
    assert texts(records) == [SUMMARY, "q2", "a2"]
    records += turn(cli, "/clear", said(cli, "Cleared."))
    assert texts([*records, *exchange(cli, "/etc is big", "a3")]) == ["/etc is big", "a3"]


def test_a_retry_drops_the_attempt_that_failed(cli):
    attempts = [said(cli, "Hal"), call(cli, "{"), cli("StepRetry"), said(cli, "Whole.")]
    assert texts(turn(cli, "q", cli("StepBegin"), *attempts)) == ["q", "Whole."]
