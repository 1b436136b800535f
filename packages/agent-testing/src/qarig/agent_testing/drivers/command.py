"""An agent in any language: one process for each turn, with the probe tools over MCP."""

import asyncio
import json
import re
import shlex
import signal
import sys
from collections.abc import Mapping
from pathlib import Path

from qarig.agent_testing.drivers.base import Ending
from qarig.agent_testing.guest import mcp_stdio
from qarig.agent_testing.settings import AgentSettings
from qarig.core import Child, wait_for
from qarig.core.processes.apps import app_environment

_PLACEHOLDER = re.compile(r"""(["']?)(?<!\$)\{(\w+)\}\1""")
_LONGEST_TURN = 24 * 3600
"""The harness ends a turn that makes no progress long before this."""


def mcp_variables(url: str, folder: Path) -> dict[str, str]:
    """What a command gets as variables, and in lower case as placeholders."""
    python, *arguments = command = [sys.executable, "-IS", str(mcp_stdio.__file__), url]
    servers = {"mcpServers": {"probe": {"command": python, "args": arguments}}}
    (config := folder / "mcp.json").write_text(json.dumps(servers))
    (home := folder / "home").mkdir()
    return {
        "MCP_URL": url,
        "MCP_COMMAND": shlex.join(command),
        "MCP_CONFIG": str(config),
        "SCRATCH_HOME": str(home),
    }


class CommandDriver:
    over_mcp, one_process = True, False

    def __init__(self, settings: AgentSettings, variables: Mapping[str, str], folder: Path) -> None:
        self.has_history = bool(settings.continue_command)
        self._settings, self._variables, self._folder = settings, variables, folder
        # Node would compile the agent's libraries anew for each of hundreds of turns.
        variables = {"NODE_COMPILE_CACHE": str(folder / "node"), **variables}
        self._env = app_environment(variables, settings.env, settings.pass_env)
        self._conversation = ""
        self._child: Child | None = None

    async def start(self) -> None:
        """Each turn starts its own process."""

    async def say(self, conversation: str, text: str) -> Ending:
        goes_on, self._conversation = conversation == self._conversation, conversation
        template = (self._settings.continue_command if goes_on else self._settings.command) or ""
        own = {"PROMPT": text, "CONVERSATION": conversation}
        values = {**self._variables, **own}
        command = _PLACEHOLDER.sub(
            lambda m: shlex.quote(values[m[2].upper()]) if m[2].upper() in values else m[0],
            template,
        )
        question, reply = self._folder / "stdin", self._folder / "stdout"
        question.write_text("" if "prompt" in template.lower() else f"{text}\n")
        script = f"exec <{shlex.quote(str(question))} >{shlex.quote(str(reply))}\n{command}"
        env = {**self._env, **own}
        async with Child(script, name="the agent", env=env, cwd=self._settings.cwd) as child:
            self._child = child
            # After a cancel the shell is gone at once, while the agent still saves its history.
            await wait_for(
                lambda: not (child.running or (child.returncode and child.pids())),
                timeout=_LONGEST_TURN,
                interval=0.01,
            )
            output = reply.read_text("utf-8", "replace")
            if not child.returncode:
                return Ending(output, can_cancel=True)
            said = "\n".join(filter(None, [child.tail(), output.strip()]))
            return Ending(None, f"exit status {child.returncode}", said, can_cancel=True)

    async def settle(self) -> None:
        """Another process cannot be asked."""

    async def cancel(self, conversation: str) -> None:
        if self._child:
            self._child.signal(signal.SIGINT)

    async def stop(self) -> None:
        if self._child:
            await asyncio.to_thread(self._child.kill)
