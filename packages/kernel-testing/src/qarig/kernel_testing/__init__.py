"""Real Postgres, real replicas and real faults for agent servers."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.kernel_testing.drivers.a2a import A2ADriver
    from qarig.kernel_testing.drivers.adk import AdkDriver
    from qarig.kernel_testing.drivers.ag_ui import AgUiDriver
    from qarig.kernel_testing.drivers.agentscope import AgentScopeDriver
    from qarig.kernel_testing.drivers.base import (
        Denied,
        Driver,
        DriverContext,
        Item,
        Posted,
        Promises,
    )
    from qarig.kernel_testing.drivers.langgraph import LangGraphDriver
    from qarig.kernel_testing.drivers.reference import ReferenceDriver
    from qarig.kernel_testing.drivers.vercel import VercelDriver
    from qarig.kernel_testing.harness.harness import KernelHarness
    from qarig.kernel_testing.kit.chat_platform import Card, ChatPlatform, fake_chat_platform
    from qarig.kernel_testing.kit.client import KernelClient, StepError
    from qarig.kernel_testing.kit.config import TEST_MASTER_KEY, kernel_config
    from qarig.kernel_testing.kit.inprocess import RunningKernel, start_kernel
    from qarig.kernel_testing.kit.passwords import TEST_PASSWORD
    from qarig.kernel_testing.kit.rows import (
        Event,
        RecordedCard,
        card_recorded,
        create_local_account,
        events_of,
        wait_for_event,
        wait_for_terminal,
    )
    from qarig.kernel_testing.kit.steps import (
        create_agent,
        create_conversation,
        create_org,
        join_org,
        login,
        post_message,
    )
    from qarig.kernel_testing.replicas.group import (
        Replica,
        Replicas,
        pid_owning_local_port,
        start_replicas,
    )
    from qarig.kernel_testing.replicas.link import Link
    from qarig.kernel_testing.settings import KernelSettings
    from qarig.kernel_testing.stores.databases import Database, Databases, open_databases
    from qarig.kernel_testing.stores.migrations import Migrations
    from qarig.kernel_testing.stores.truncate import truncate_tables
    from qarig.kernel_testing.suite import SUITE
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "SUITE",
    "TEST_MASTER_KEY",
    "TEST_PASSWORD",
    "A2ADriver",
    "AdkDriver",
    "AgUiDriver",
    "AgentScopeDriver",
    "Card",
    "ChatPlatform",
    "Database",
    "Databases",
    "Denied",
    "Driver",
    "DriverContext",
    "Event",
    "Item",
    "KernelClient",
    "KernelHarness",
    "KernelSettings",
    "LangGraphDriver",
    "Link",
    "Migrations",
    "Posted",
    "Promises",
    "RecordedCard",
    "ReferenceDriver",
    "Replica",
    "Replicas",
    "RunningKernel",
    "StepError",
    "VercelDriver",
    "card_recorded",
    "create_agent",
    "create_conversation",
    "create_local_account",
    "create_org",
    "events_of",
    "fake_chat_platform",
    "join_org",
    "kernel_config",
    "login",
    "open_databases",
    "pid_owning_local_port",
    "post_message",
    "start_kernel",
    "start_replicas",
    "truncate_tables",
    "wait_for_event",
    "wait_for_terminal",
]
