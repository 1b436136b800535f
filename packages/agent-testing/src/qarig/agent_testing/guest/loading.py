"""Finds the user's agent, and gives the function that makes a conversation of it."""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .frameworks import langgraph
from .frameworks.base import UnusableAgentError

_FRAMEWORKS = {
    "agents.agent.Agent": "openai_agents",
    "pydantic_ai.agent.abstract.AbstractAgent": "pydantic_ai",
    "langgraph.pregel.main.Pregel": "langgraph",
    "google.adk.agents.base_agent.BaseAgent": "adk",
}


def _module_name(name: str) -> str:
    """A file inside a package is imported as a part of it, so that its relative imports work."""
    sys.path.insert(0, str(Path.cwd()))
    if not name.endswith(".py"):
        return name
    if not (file := Path(name).resolve()).is_file():
        raise UnusableAgentError(f"there is no file {name}")
    root = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    sys.path.insert(0, str(root))
    dotted = ".".join(file.relative_to(root).with_suffix("").parts)
    sys.modules.pop(dotted, None)  # a file may be named like a module that we use
    return dotted


def load(reference: str, *, stream: bool) -> Callable[..., Any]:
    name, _, attribute = reference.rpartition(":")
    langgraph.watch_factories()
    module = importlib.import_module(_module_name(name))
    try:
        agent: Any = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        names = ", ".join(n for n in vars(module) if not n.startswith("_"))
        raise UnusableAgentError(f"{name} has no {attribute!r}; it has {names}") from None
    for kind in type(agent).__mro__:
        if framework := _FRAMEWORKS.get(f"{kind.__module__}.{kind.__qualname__}"):
            driver = importlib.import_module(f"{__package__}.frameworks.{framework}")
            return functools.partial(driver.conversation, agent, stream=stream)
    if not callable(agent):
        raise UnusableAgentError.cannot_copy(f"qarig knows no {type(agent).__name__}")
    return agent  # type: ignore[no-any-return]
