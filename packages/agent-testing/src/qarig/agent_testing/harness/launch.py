"""Starts the fake model and the agent."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from qarig.agent_testing.drivers.python import PythonDriver
from qarig.agent_testing.harness.harness import AgentHarness
from qarig.agent_testing.harness.traits import failure_of
from qarig.agent_testing.settings import AgentSettings
from qarig.core import Run, temp_folder
from qarig.core.processes.apps import app_environment
from qarig.model_fake import FakeModel


@asynccontextmanager
async def open_harness(settings: AgentSettings, run: Run) -> AsyncIterator[AgentHarness]:
    async with AsyncExitStack() as stack:
        fake = FakeModel(allowed_tools=[], answer_tools=True, tls=settings.fake_tls, verify=False)
        harness = AgentHarness(settings, stack.enter_context(fake))
        if settings.command:
            from qarig.agent_testing.drivers.command import CommandDriver, mcp_variables
            from qarig.agent_testing.drivers.mcp_server import serve_tools

            folder = stack.enter_context(temp_folder("agent"))
            url = await stack.enter_async_context(serve_tools(harness.run_tool))
            harness.driver = CommandDriver(
                settings, fake.env() | mcp_variables(url, folder), folder
            )
        else:
            env = app_environment(fake.env(), settings.env, settings.pass_env)
            harness.driver = PythonDriver(settings, env, harness.run_tool, run.folder)
        stack.push_async_callback(harness.driver.stop)
        stack.push_async_callback(harness.end_conversation)
        await harness.warm_up()
        if not failure_of(harness.traits.first):
            run.saw_main_job()
            run.notice(str(harness.traits))
        # The fake has one script at a time, because an agent need not be safe across threads.
        run.jobs = 1
        yield harness
