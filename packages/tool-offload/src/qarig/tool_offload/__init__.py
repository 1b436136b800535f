"""Moves slow tool calls to the background, and brings each back exactly once."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.tool_offload.buses.bus import Bus
    from qarig.tool_offload.buses.memory import MemoryBus
    from qarig.tool_offload.buses.postgres import PostgresBus
    from qarig.tool_offload.clock import Clock, ManualClock
    from qarig.tool_offload.dispatcher import WakeupDispatcher
    from qarig.tool_offload.model import Conversation, Entry, Placeholder, Shutdown, TaskInfo, Tool
    from qarig.tool_offload.runtime import Offloader
    from qarig.tool_offload.suite.suite import SUITE, Settings
    from qarig.tool_offload.suite.target import CallResult, Target
    from qarig.tool_offload.wording import hint_text
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "SUITE",
    "Bus",
    "CallResult",
    "Clock",
    "Conversation",
    "Entry",
    "ManualClock",
    "MemoryBus",
    "Offloader",
    "Placeholder",
    "PostgresBus",
    "Settings",
    "Shutdown",
    "Target",
    "TaskInfo",
    "Tool",
    "WakeupDispatcher",
    "hint_text",
]
