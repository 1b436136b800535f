import pytest

from qarig.core import run_selftest_case
from qarig.model_conformance import SUITE
from qarig.model_conformance.checks.endpoint import SCENARIOS, rules
from qarig.model_conformance.defects.cases import LISTED, all_cases
from qarig.model_conformance.defects.edits import fail
from qarig.model_conformance.defects.relay import Relay
from qarig.model_fake import Reply, ToolCall

DEFECTS = {name: check_id for name, (check_id, _) in LISTED.items()}
CASES = all_cases()


@pytest.mark.parametrize("name", sorted(DEFECTS))
async def test_one_root_cause_is_one_finding(check, fake_model, name):
    fake_model.configure(defects=[name], context_window=8000)
    dialect = DEFECTS[name].partition(".")[0]
    # The self-test also runs the generated requests on a sample of these.
    ids = [check.id for check in (*SCENARIOS, *rules.checks) if check.variant == dialect]
    _, findings = await check(*ids, url=fake_model.url, context_window=8000)
    assert {key: found.summary for key, found in findings.items()}.keys() == {DEFECTS[name]}


async def test_what_only_a_gateway_shows_is_not_judged_at_a_url(check, fake_model):
    fake_model.configure(defects=["D26", "D30"])
    report, _ = await check(
        "chat.errors.retry-after", "messages.thinking.signature-only", url=fake_model.url
    )
    assert report.counts == {"skip": 1, "inconclusive": 1}
    assert report.exit_status == 3


async def test_a_finding_marks_the_event_among_its_neighbours(check, fake_model):
    fake_model.configure(defects=["D01"])
    _, findings = await check("chat.tools.delta-index", url=fake_model.url)
    stream = findings["chat.tools.delta-index"].evidence["stream"]
    assert '"tool_calls":[{"id"' in stream["events"][stream["marked"]]
    assert len(stream["events"]) > 3


@pytest.mark.parametrize("reply", [None, Reply(text="Hm.")])
async def test_a_weak_model_is_never_a_failure(check, fake_model, reply):
    fake_model.configure(allowed_tools=[])
    if reply:
        fake_model.rule(reply)
    report, _ = await check(url=fake_model.url, api=["chat", "messages"])
    outcomes = {result.id: result.outcome for result in report.results}
    assert report.exit_status == 0, report.failures
    assert outcomes["chat.tools.call"] == outcomes["chat.tools.choice-named"] == "inconclusive"


@pytest.mark.parametrize(
    "call", [ToolCall(name="get_weather", arguments='"{}"'), ToolCall(name="other", arguments={})]
)
async def test_a_call_that_no_agent_could_run_is_no_pass(check, fake_model, call):
    fake_model.rule(Reply(tool_calls=[call, call]), tool=True)
    report, _ = await check("chat.tools.call", "chat.tools.parallel", url=fake_model.url)
    assert report.counts == {"inconclusive": 2}


async def test_a_server_that_stays_busy_after_a_hang_up_is_no_pass(check, fake_model):
    fake_model.rule("fine", times=2, text="Repeat")
    fake_model.rule(Reply(error="rate_limit"), text="Repeat")
    report, _ = await check("chat.connection.hang-up", url=fake_model.url, timeout=1)
    assert report.counts == {"inconclusive": 1}
    assert "after the hang-up" in report.results[0].summary
    assert report.results[0].blocked


async def test_keep_alive_is_no_pass_if_no_stream_was_served(check, fake_model):
    def refuse_kept_connections(exchange):
        if exchange.headers["connection"] != "close":
            fail(exchange)

    async with Relay(fake_model.url, after=refuse_kept_connections).listen() as url:
        report, _ = await check("chat.connection.keep-alive", url=url)
    assert [(r.outcome, r.rule) for r in report.results] == [("fail", "chat.connection.reuse")]


def test_every_check_has_a_defect():
    planted = {check_id for case in CASES for check_id in case.catches}
    assert planted == {check.id for check in SUITE.catalog()}


@pytest.mark.parametrize(
    "case",
    [t for t in CASES if t.name.startswith(("D26", "D30", "L09", "L12"))],
    ids=lambda case: case.name[:7],
)
async def test_gateways_and_odd_forms(case):
    assert (await run_selftest_case(SUITE, case)).problem is None
