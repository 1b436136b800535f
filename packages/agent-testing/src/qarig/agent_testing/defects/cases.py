"""The self-test of `qa agent`."""

from qarig.agent_testing.defects import (  # noqa: F401
    calls,
    concurrent,
    defects,
    forms,
    growth,
    healthy,
    history,
    replies,
)
from qarig.agent_testing.settings import AgentSettings
from qarig.core import SelfTestCase
from qarig.core.suites.defects import Defect


def _settings(defect: Defect) -> AgentSettings:
    name = f"{defect.target.__module__}:{defect.target.__name__}"
    return AgentSettings(agent=name, **defect.options)


CASES = [*defects.cases(_settings), SelfTestCase("the built-in agent", AgentSettings())]
