"""Adds the chat and its defects to the loop's self-test."""

import shlex
import sys
from typing import TYPE_CHECKING

from qarig.core.hooks import hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase] | None":
    if suite != "loop":
        return None
    from qarig.reference.chat.defects import defects
    from qarig.student_loop import LoopSettings

    command = [sys.executable, "-m", "qarig.reference.chat"]
    return defects.cases(lambda d: LoopSettings(start=shlex.join([*command, d.name]), **d.options))
