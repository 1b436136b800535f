"""Saves a student's conversation as a wire log, which `qa wire` reads."""

from qarig.core import Run
from qarig.core.reports.folders import new_run_folder
from qarig.student_loop.record import Record
from qarig.wire_log import Recorder


def save_conversation(record: Record, run: Run) -> None:
    if not record.replies:
        return
    folder = new_run_folder(run.folder / "conversations", record.name)
    with Recorder.open(folder) as recorder:
        for reply in record.replies:
            question = run.sanitizer.redact(reply.question)
            recorder.append_message("user", question, origin={"kind": "user"})
            if reply.text:
                origin = {"kind": "page", "untrusted": True}
                recorder.append_message(
                    "assistant", run.sanitizer.redact(reply.text), origin=origin
                )
