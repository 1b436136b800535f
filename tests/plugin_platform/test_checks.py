import json

import pytest

from qarig.core import RunOptions, run_selftest_case, run_suite
from qarig.plugin_platform import SUITE, PluginsSettings
from qarig.plugin_platform.defects.cases import CASES
from qarig.plugin_platform.defects.planted import SamplePlugin
from qarig.plugin_platform.harness.cases import samples


@pytest.fixture
def outcome(root):
    async def check(id, *, time_limit=None, **changes):
        settings = PluginsSettings(dir=SamplePlugin(**changes).write(root))
        options = RunOptions(only=(id,), time_limit=time_limit)
        return (await run_suite(SUITE, settings, options, keep=False)).results[0].outcome

    return check


def cases(*calls):
    return {
        "plugin.cases.json": json.dumps({"calls": [{"key": "specimen.run"} | c for c in calls]})
    }


@pytest.mark.parametrize(("answer", "expected"), [(1, "fail"), (True, "pass")])
async def test_a_number_is_not_the_boolean_that_a_case_expects(outcome, answer, expected):
    files, run = cases({"output": {"ok": True, "n": 2}}), f"return dict(ok={answer}, n=2.0)"
    assert await outcome("calls.work", run=run, files=files) == expected


async def test_a_case_that_the_run_had_no_time_for_is_not_passed(outcome):
    files = cases({"input": {}}, {"input": {"count": 1}, "output": {"ok": False}})
    slow = {"run": "if input: await asyncio.Future()", "operation": {"timeoutMs": 600_000}}
    assert await outcome("calls.work", time_limit=6, files=files, **slow) == "inconclusive"


@pytest.mark.parametrize(
    ("only", "changes", "status"),
    [
        ("manifest.*", {}, 0),
        ("manifest.*", {"run": "raise RuntimeError"}, 3),
        ("calls.work", {"run": "os._exit(1)"}, 1),
        ("host.methods", {"methods": "health = None"}, 1),
        ("*", {"run": "await self.host.request_json('https://example.invalid/')"}, 3),
    ],
)
async def test_no_selection_passes_unless_a_handler_answered(root, only, changes, status):
    plugin = SamplePlugin(**changes, manifest={"permissions": ["runtime.http"]})
    settings, options = PluginsSettings(dir=plugin.write(root)), RunOptions(only=(only,))
    assert (await run_suite(SUITE, settings, options, keep=False)).exit_status == status


async def test_a_cut_run_keeps_its_findings(root):
    files = cases({"input": {}, "output": 5}, {"input": {"count": 1}})
    plugin = SamplePlugin(run="while input: pass", files=files)
    settings, options = PluginsSettings(dir=plugin.write(root)), RunOptions(time_limit=6)
    report = await run_suite(SUITE, settings, options, keep=False)
    assert [result.id for result in report.failures] == ["calls.work"]
    assert "time limit" in report.run.error


async def test_a_cause_leaves_out_the_words_of_the_plugin(root):
    plugin = SamplePlugin(run="raise NotImplementedError(os.urandom(8))")
    settings, options = PluginsSettings(dir=plugin.write(root)), RunOptions(only=("calls.work",))
    (result,) = (await run_suite(SUITE, settings, options, keep=False)).results
    assert result.causes == ["specimen-one: specimen.run raised NotImplementedError"]


async def test_a_failed_host_call_does_not_excuse_a_reply_without_leave(outcome):
    methods = """
        async def hear(self, event):
            await asyncio.gather(self.host.read_json_file("none yet"), return_exceptions=True)
            return dict(handled=True, replies=[dict(kind="image")])
    """
    manifest = {
        "permissions": ["bot.event.receive", "plugin.storage.read"],
        "events": [{"key": "specimen.hear", "eventName": "message", "handlerName": "hear"}],
    }
    assert await outcome("declared.permissions", methods=methods, manifest=manifest) == "fail"


@pytest.mark.parametrize(
    "source", ["host.get_config(key='OTHER')", "KEY: str = 'OTHER'\nhost.get_config(KEY)"]
)
async def test_an_undeclared_key_is_found_in_code_that_never_runs(outcome, source):
    assert await outcome("declared.config-keys", files={"rare.py": source}) == "fail"


@pytest.mark.parametrize("answer", ["dict(ok=None)", "dict(healthy=0)"])
async def test_any_false_ok_is_unhealthy(outcome, answer):
    assert await outcome("lifecycle.start", methods=f"def health(self): return {answer}") == "fail"


@pytest.mark.parametrize("name", ["hides-a-denial", "breaks-output-schema", "prints"])
async def test_a_few_cases_of_the_self_test(name):
    case = next(case for case in CASES if case.name == name)
    assert (await run_selftest_case(SUITE, case)).problem is None


def test_samples_meet_their_schema():
    schema = {
        "$defs": {"size": {"type": "integer", "exclusiveMinimum": 4}},
        "required": ["size"],
        "properties": {
            "size": {"$ref": "#/$defs/size"},
            "tags": {"type": "array", "items": {"anyOf": [{"enum": ["a"]}, {"type": "null"}]}},
        },
    }
    assert samples(schema) == [{"size": 5}, {"size": 5, "tags": ["a"]}]
    assert samples({"type": "string", "not": {"minLength": 1}}) == []


COUNTS = """
            try:
                stored = await self.host.read_json_file("count")
            except Exception:
                stored = {start}
            await self.host.write_json_file("count", {next})"""
WRAPS = "await m.host.write_json_file('count', [await m.host.read_json_file('count')])"


@pytest.mark.parametrize(("migration", "expected"), [(WRAPS, "pass"), ("pass", "fail")])
async def test_an_upgrade_meets_what_the_earlier_version_stored(
    root, tmp_path, migration, expected
):
    earlier = SamplePlugin(
        run=COUNTS.format(start=0, next="stored + 1"), manifest={"version": "0.9.0"}
    )
    current = SamplePlugin(
        run=COUNTS.format(start=[0], next="[stored[0] + 1]"),
        manifest={"migrations": [{"version": "1.0.0", "path": "up.py"}]},
        files={"up.py": f"async def migrate(m):\n    {migration}"},
    )
    settings = PluginsSettings(dir=current.write(root), upgrade_from=earlier.write(tmp_path))
    report = await run_suite(SUITE, settings, RunOptions(only=("lifecycle.upgrade",)), keep=False)
    assert report.results[0].outcome == expected, report.results[0].summary
