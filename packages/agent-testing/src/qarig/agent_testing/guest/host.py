"""Holds the agent's conversations, and obeys qarig over a socket, in lines of JSON.

qarig sends `say`, `cancel`, `settle` and `result`. The host sends `ready`,
`call`, `settled` and `ended`. Each message has an `id`, which its answer repeats.
"""

import asyncio
import inspect
import itertools
import json
import os
import socket
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .frameworks.base import UnusableAgentError
from .loading import load
from .tools import make_tools

_LOOP_ROUNDS = 200


def _describe(error: BaseException) -> dict[str, str]:
    lines = traceback.format_exception(type(error), error, error.__traceback__, limit=-4)
    return {"error": f"{type(error).__name__}: {error}", "traceback": "".join(lines)}


class Host:
    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._lock = channel, threading.Lock()
        self._numbers = itertools.count()
        self._calls: dict[int, Future[dict[str, Any]]] = {}
        self._turns: dict[int, asyncio.Task[None]] = {}
        self._conversations: dict[str, tuple[Any, ThreadPoolExecutor]] = {}

    def send(self, kind: str, **data: Any) -> None:
        line = json.dumps({"kind": kind, **data}, default=repr) + "\n"
        with self._lock:
            self._channel.sendall(line.encode())

    def _run_tool(self, name: str, arguments: dict[str, Any]) -> str:
        future = self._calls.setdefault(number := next(self._numbers), Future())
        self.send("call", id=number, name=name, arguments=arguments)
        if "error" in (answer := future.result()):
            raise ConnectionError(answer["error"])
        return str(answer["text"])

    async def _say(self, make: Callable[..., Any], message: dict[str, Any]) -> None:
        ending: dict[str, Any] = {"can_cancel": False}
        loop, name = asyncio.get_running_loop(), message["conversation"]
        try:
            if name not in self._conversations:
                # Sync code stays in one thread, which has a loop for libraries that look for one.
                thread = ThreadPoolExecutor(1, initializer=_give_thread_a_loop)
                tools = make_tools(self._run_tool)
                made = await loop.run_in_executor(thread, make, tools)
                made = await made if inspect.isawaitable(made) else made
                if not callable(made):
                    raise UnusableAgentError.cannot_copy(f"it returned {type(made).__name__}")
                # At most two overlap, so the one before the last is over.
                last = [*self._conversations.items()][-1:]
                self._conversations = dict([*last, (name, (made, thread))])
            talk, thread = self._conversations[name]
            reply = await loop.run_in_executor(thread, talk, message["text"])
            if inspect.isawaitable(reply):
                ending["can_cancel"] = True
                reply = await reply
            ending["reply"] = "" if reply is None else str(reply)
        except UnusableAgentError as error:
            ending["unusable"] = str(error)
        except BaseException as error:
            ending |= _describe(error)
        self.send("ended", id=message["id"], **ending)

    async def _settle(self, number: int) -> None:
        """Let the agent take in what has happened so far."""
        for _ in range(_LOOP_ROUNDS):
            await asyncio.sleep(0)
        self.send("settled", id=number)

    def _obey(self, make: Callable[..., Any], message: dict[str, Any]) -> None:
        if message["kind"] == "cancel":
            self._turns[message["id"]].cancel()
        else:
            work = (
                self._say(make, message)
                if message["kind"] == "say"
                else self._settle(message["id"])
            )
            self._turns[message["id"]] = asyncio.ensure_future(work)

    def _read(self, make: Callable[..., Any], loop: asyncio.AbstractEventLoop) -> None:
        """In a thread, because an agent may call a tool on the event loop itself."""
        for line in self._channel.makefile("rb"):
            if (message := json.loads(line))["kind"] == "result":
                self._calls.pop(message["id"]).set_result(message)
            else:
                loop.call_soon_threadsafe(self._obey, make, message)
        os._exit(0)

    def serve(self, make: Callable[..., Any]) -> None:
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        threading.Thread(target=self._read, args=(make, loop), daemon=True).start()
        self.send("ready", id=0)
        loop.run_forever()


def _give_thread_a_loop() -> None:
    asyncio.set_event_loop(asyncio.new_event_loop())


def main(descriptor: int, reference: str, stream: bool) -> None:
    host = Host(socket.socket(fileno=descriptor))
    try:
        make = load(reference, stream=stream)
    except UnusableAgentError as error:
        host.send("ready", id=0, unusable=str(error))
    except BaseException as error:
        host.send("ready", id=0, **_describe(error))
    else:
        host.serve(make)
