"""LangChain and LangGraph, with a checkpointer.

A compiled graph cannot be given other tools, so the call that built it is made again.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .base import Talk, Tools, UnusableAgentError

_FACTORIES = {
    "langchain.agents.factory": "create_agent",
    "langgraph.prebuilt.chat_agent_executor": "create_react_agent",
}
_calls: list[tuple[Any, Callable[..., Any]]] = []
"""Each graph's builder, with the call that made it."""


def _remembering(factory: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(factory)
    def build(*positional: Any, **named: Any) -> Any:
        graph = factory(*positional, **named)
        named |= dict(zip(inspect.signature(factory).parameters, positional, strict=False))
        _calls.append((graph.builder, functools.partial(factory, **named)))
        return graph

    return build


class _FactoryFinder:
    """Wraps a factory when its module is imported, so that other agents do not pay for that."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _FACTORIES else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: ModuleType) -> None:
                execute(module)
                setattr(module, _FACTORIES[name], _remembering(getattr(module, _FACTORIES[name])))

            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec


def watch_factories() -> None:
    sys.meta_path.insert(0, _FactoryFinder())


def conversation(agent: Any, tools: Tools, *, stream: bool) -> Talk:
    from langgraph.checkpoint.memory import InMemorySaver

    builder = getattr(agent, "builder", None)
    if not (build := next((call for made, call in _calls if made is builder), None)):
        raise UnusableAgentError.cannot_copy("this graph is not from create_agent")
    copy = build(tools=tools, checkpointer=InMemorySaver())
    limit = {k: v for k, v in (agent.config or {}).items() if k == "recursion_limit"}
    config = {"configurable": {"thread_id": "chat"}, **limit}

    async def say(text: str) -> object:
        state: Any = None
        modes = ["values", "messages"] if stream else ["values"]
        question = {"messages": [{"role": "user", "content": text}]}
        async for mode, data in copy.astream(question, config, stream_mode=modes):
            state = data if mode == "values" else state
        return state.get("structured_response") or state["messages"][-1].text

    return say
