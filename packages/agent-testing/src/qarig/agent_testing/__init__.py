"""Checks what an agent does when its model's replies break."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.agent_testing.harness.conversation import Conversation
    from qarig.agent_testing.harness.harness import AgentHarness
    from qarig.agent_testing.harness.turn import Turn
    from qarig.agent_testing.settings import AgentSettings
    from qarig.agent_testing.suite import SUITE
else:
    __getattr__ = lazy_exports(__name__)

__all__ = ["SUITE", "AgentHarness", "AgentSettings", "Conversation", "Turn"]
