"""What `qa loop` concludes from apps that do not do their job, and from a run that is cut off."""

import asyncio
import json
import runpy
import subprocess
from pathlib import Path

from qarig.core import RunOptions, run_suite
from qarig.student_loop import SUITE, LoopSettings

BROKEN = runpy.run_path(str(Path(__file__).parents[1] / "project/broken_targets/loop.py"))


async def run(settings, **options):
    report = await run_suite(SUITE, LoopSettings(**settings), RunOptions(**options), keep=False)
    return report, {result.id: result for result in report.results}


async def test_an_apology_after_the_first_reply_is_one_cause():
    report, results = await run(BROKEN["settings"]("answers once"))
    assert report.exit_status == 1
    assert results["reply.whole"].causes == ["the reply did not come from the model"]


async def test_an_app_that_never_asks_the_model_passes_only_if_it_has_none():
    settings = BROKEN["settings"]("only apologizes")
    report, results = await run(settings)
    assert report.exit_status == 3
    assert "uses_model = false" in results["reply.whole"].summary
    assert (await run(settings | {"uses_model": False}))[0].exit_status == 0


async def test_a_finding_says_why_the_fake_refused():
    _, results = await run(BROKEN["settings"]("is refused"))
    assert "the fake model refused" in results["reply.whole"].summary
    assert "student" in results["reply.whole"].summary


async def test_a_note_quotes_the_exception_behind_a_missing_reply(tmp_path):
    settings = LoopSettings(**BROKEN["settings"]("raises"))
    report = await run_suite(SUITE, settings, RunOptions(out=tmp_path))
    [note] = [note for note in report.run.notices if "logged an error" in note]
    assert "logs/app/app.log [untrusted: LookupError: no model takes the key" in note
    assert "sk-qarig" not in note
    assert "LookupError: no model" in (tmp_path / "logs/app/app.log").read_text()


async def test_a_cut_run_keeps_its_finding_with_a_curl_line_that_works(serve, chat_page, tmp_path):
    bodies = []
    page = chat_page("fetch('/ask', { method: 'POST', body: message })")
    hanging = (
        "<script>setInterval(() => document.body.ariaBusy = box.value ? null : turn > 0)</script>"
    )
    app = serve({"/": page + hanging, "/ask": lambda h: bodies.append(h.body) or (500, {}, "")})
    options = RunOptions(time_limit=20, out=tmp_path)
    report = await run_suite(SUITE, LoopSettings(url=app.url), options)
    results = {result.id: result for result in report.results}
    assert (report.exit_status, "time limit" in report.run.error) == (1, True)
    assert set(report.counts) == {"fail", "inconclusive"}
    steps = json.loads((tmp_path / "steps.json").read_text())["visits"][0]["steps"]
    assert steps[-1]["status"] != "pass"
    await asyncio.to_thread(subprocess.run, results["http.server-errors"].curl, shell=True)
    assert bodies[1:] == bodies[:1]
