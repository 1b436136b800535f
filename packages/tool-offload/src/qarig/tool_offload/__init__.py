"""Moves slow tool calls to the background, and brings each back exactly once."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.tool_offload.buses.bus import Bus
    from qarig.tool_offload.buses.memory import MemoryBus
    from qarig.tool_offload.buses.postgres import PostgresBus
    from qarig.tool_offload.drivers.base import CallResult, OffloadDriver, Wording
    from qarig.tool_offload.harness import OffloadHarness
    from qarig.tool_offload.model import Conversation, Entry, Placeholder, Shutdown, TaskInfo, Tool
    from qarig.tool_offload.runtime.agent_messages import hint_text
    from qarig.tool_offload.runtime.clock import Clock, ManualClock
    from qarig.tool_offload.runtime.dispatcher import WakeupDispatcher
    from qarig.tool_offload.runtime.offloader import Offloader
    from qarig.tool_offload.settings import OffloadSettings
    from qarig.tool_offload.suite import SUITE

    # isort: split
    # Old names
    from qarig.tool_offload.drivers.base import OffloadDriver as Target
    from qarig.tool_offload.settings import OffloadSettings as Settings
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
    "OffloadDriver",
    "OffloadHarness",
    "OffloadSettings",
    "Offloader",
    "Placeholder",
    "PostgresBus",
    "Settings",
    "Shutdown",
    "Target",
    "TaskInfo",
    "Tool",
    "WakeupDispatcher",
    "Wording",
    "hint_text",
]
