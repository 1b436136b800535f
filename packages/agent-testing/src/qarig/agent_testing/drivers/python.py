"""An agent in Python, in a child process that may have an environment of its own."""

import asyncio
import itertools
import json
import shutil
import socket
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qarig.agent_testing import guest
from qarig.agent_testing.drivers.base import Ending, RunTool, ToolError
from qarig.agent_testing.settings import AgentSettings
from qarig.core import CannotRunError, Child, OverdueError, UsageError, finish_within
from qarig.core.waiting import cancel_all

BUILT_IN = "qarig.agent_testing.builtin:Agent"
_LONGEST_LINE = 256 << 20
_SHOWN_LINES = 20
# Loads the guest folder as a package of its own, so that nothing else of ours is on the path.
_BOOTSTRAP = """
import importlib.util, sys
_, init, descriptor, reference, stream = sys.argv
sys.argv, sys.path[:] = [reference], [entry for entry in sys.path if entry]
spec = importlib.util.spec_from_file_location("qarig_guest", init)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("qarig_guest.host").main(int(descriptor), reference, bool(stream))
"""


def _python(settings: AgentSettings) -> str:
    if not (given := settings.python):
        return sys.executable
    path = (settings.cwd or Path()) / Path(given).expanduser()
    if found := shutil.which(path / "bin/python") or shutil.which(path) or shutil.which(given):
        return str(Path(found).absolute())
    raise UsageError(f"--python: {given} is no Python, and no folder with bin/python")


class PythonDriver:
    has_history, over_mcp, one_process = True, False, True

    def __init__(
        self, settings: AgentSettings, env: Mapping[str, str], run_tool: RunTool, logs: Path
    ) -> None:
        self._settings, self._env, self._run_tool, self._logs = settings, env, run_tool, logs
        self._name = settings.agent or BUILT_IN
        self._child: Child | None = None
        self._starts, self._numbers = itertools.count(1), itertools.count(1)
        self._turns: dict[str, int] = {}
        self._answers: dict[int, asyncio.Future[dict[str, Any] | None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        if self._child:
            return
        ours, theirs = socket.socketpair()
        reader, self._writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE)
        with theirs:
            stream = "" if self._settings.unstreamed else "stream"
            arguments = [str(guest.__file__), str(theirs.fileno()), self._name, stream]
            self._child = Child(
                [_python(self._settings), "-c", _BOOTSTRAP, *arguments],
                name="the agent",
                env=self._env,
                cwd=self._settings.cwd,
                log=self._logs / f"agent-{next(self._starts)}.log",
                pass_fds=[theirs.fileno()],
            )
        ready = self._answers[0] = asyncio.get_running_loop().create_future()
        self._tasks.add(asyncio.create_task(self._read(reader)))
        try:
            ending = self._ending(await finish_within(ready, self._settings.start_timeout))
        except OverdueError:
            problem = f"it still ran after {self._settings.start_timeout:g} s (start_timeout)"
            ending = Ending(
                error=f"{problem}. Does the module start the agent when it is imported?"
            )
        if ending.error:
            missing = ending.error.startswith("ModuleNotFound") and not self._settings.python
            hint = "\n--python PATH runs the agent in its own environment." * missing
            problem = "\n".join([ending.error, *ending.details.splitlines()[-_SHOWN_LINES:]])
            raise CannotRunError(f"cannot import {self._name}: {problem}{hint}")

    def _ending(self, answer: dict[str, Any] | None) -> Ending:
        if answer is None:
            # It is gone already if the hang of an overlapping turn has ended it.
            details = self._child.tail() if self._child else ""
            return Ending(error="the agent's process ended", details=details, crashed=True)
        if "unusable" in answer:
            raise UsageError(f"{self._name}: {answer['unusable']}")
        error, details = answer.get("error"), answer.get("traceback", "")
        return Ending(answer.get("reply"), error, details, answer.get("can_cancel", False))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while (line := await reader.readline()).endswith(b"\n"):
                if (message := json.loads(line))["kind"] == "call":
                    self._tasks.add(task := asyncio.create_task(self._call(message)))
                    task.add_done_callback(self._tasks.discard)
                elif not (answer := self._answers.pop(message["id"])).done():
                    answer.set_result(message)
        finally:
            while self._answers:
                if not (answer := self._answers.popitem()[1]).done():
                    answer.set_result(None)
            self._writer.close()

    async def _call(self, message: dict[str, Any]) -> None:
        try:
            text = await self._run_tool(message["name"], message["arguments"])
            self._send("result", message["id"], text=text)
        except ToolError as error:
            self._send("result", message["id"], error=str(error))

    def _send(self, kind: str, number: int, **data: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(json.dumps({"kind": kind, "id": number, **data}).encode() + b"\n")

    async def _ask(self, kind: str, number: int, **data: str) -> dict[str, Any] | None:
        if self._writer.is_closing():
            return None
        self._answers[number] = asyncio.get_running_loop().create_future()
        self._send(kind, number, **data)
        return await self._answers[number]

    async def say(self, conversation: str, text: str) -> Ending:
        turn = self._turns[conversation] = next(self._numbers)
        return self._ending(await self._ask("say", turn, conversation=conversation, text=text))

    async def settle(self) -> None:
        await self._ask("settle", next(self._numbers))

    async def cancel(self, conversation: str) -> None:
        self._send("cancel", self._turns[conversation])

    async def stop(self) -> None:
        child, self._child = self._child, None
        await cancel_all(*self._tasks)
        self._tasks.clear()
        if child:
            await asyncio.to_thread(child.kill)
