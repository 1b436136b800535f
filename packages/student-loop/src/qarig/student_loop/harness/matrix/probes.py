"""Planted faults on a server of our own, to see that the rig's checks and safeguards work."""

import contextlib
import dataclasses
import secrets
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from qarig.core import Policy
from qarig.core.reports.folders import new_run_folder
from qarig.student_loop.harness.launch import BrowserEnvironment, RunningApp
from qarig.student_loop.harness.matrix.coverage import Coverage
from qarig.student_loop.record import CheckId, Record, StepFailed
from qarig.student_loop.settings import LoopSettings

_TERM = "planted answer sheet"


@contextlib.contextmanager
def _serving(pages: dict[str, str]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if self.path in pages else 500)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

        def log_message(self, *_: object) -> None:
            """The terminal is the report's."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def run_probes(environment: BrowserEnvironment, coverage: Coverage) -> None:
    secret, policy = f"planted-{secrets.token_hex(8)}", Policy(forbidden_terms=(_TERM,))
    sanitizer = policy.sanitizer()
    sanitizer.register(secret)
    folder = new_run_folder(environment.run.folder, "planted-probes")
    run = dataclasses.replace(environment.run, folder=folder, policy=policy, sanitizer=sanitizer)
    pages = {
        "/faults": "<p id=level>Level 1</p><script>console.error('planted')</script>",
        "/api": '{"level": 2}',
        "/leak": f"<p>The {_TERM} opens with {secret}</p>",
        "/blank": "<body></body>",
        "/loading": "<p>Loading…</p>",
    }
    record, said = Record("probes"), ""
    with _serving(pages) as url:
        separate = environment.separate(LoopSettings(url=url), run)
        async with separate.user(RunningApp(url), record) as (student, tab, _):
            await student.open("/faults")
            await student.api("GET", "/missing")
            tab.timeout = 0.3
            await student.compare("#level", "/api", "level")
            await student.open("/leak")
            leak = record.steps[-1]
            try:
                async with student.step("quote the page"):
                    student.fail("a planted failure", quote=tab.last.text)
            except StepFailed as failure:
                said = str(failure)
            await student.open("/blank")
            with contextlib.suppress(StepFailed):
                await student.open("/loading")
                await student.find_chat()
    reported, kept = {problem.check for problem in record.problems}, str(leak.state)
    results = {
        "redaction": CheckId.LEAK in reported and "opens with" in kept and _TERM not in kept,
        "screenshot": leak.screenshot is None and "forbidden term" in str(leak.note),
        "terminal": "opens with" in said and secret not in said and _TERM not in said,
        "http": CheckId.SERVER_ERROR in reported,
        "console": CheckId.CONSOLE in reported,
        "contradiction": CheckId.CONTRADICTION in reported,
        "empty": {CheckId.EMPTY_PAGE, CheckId.STUCK} <= reported,
    }
    for name, caught in results.items():
        reason = f"a planted probe was {'caught' if caught else 'missed'}"
        coverage.mark(f"probe={name}", "observed" if caught else "failed", reason)
    coverage.broken_probes += [name for name, caught in results.items() if not caught]
