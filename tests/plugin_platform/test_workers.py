import asyncio
import logging
import os
import sys

import psutil
import pytest

from qarig import plugin_platform as plugins
from qarig.core import Child, wait_for, wait_for_sync
from qarig.plugin_platform import Host, Limits, Worker

QUICK = {"key": "sample.quick", "handlerName": "run", "timeoutMs": 200}
DAEMON = (
    "return [os.getpid(), subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'],"
    " start_new_session=True).pid]"
)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_a_worker_gets_its_declared_keys_and_no_environment(package, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "1")
    schema = {"properties": {"size": {"type": "integer"}}}
    folder = package(runtime={"configKeys": ["A", "UNSET"]}, configSchema=schema)
    host = Host(config={"A": "1", "size": "2", "B": "3"})
    async with Worker(folder, host=host, installation_id="one") as worker:
        facts = "return [*self.options.runtime[:2], list(os.environ), list(sys.modules)]"
        snapshot, installation, variables, modules = await worker.call("run", facts)
        asked = await worker.call("run", "return self.host.correlation_id", correlation_id="r-1")
    assert (snapshot, installation, asked) == ({"A": "1", "size": 2}, "one", "r-1")
    assert not {"HOST_ONLY", "PATH", "HOME"} & set(variables)
    assert not {"pydantic", "httpx", "jsonschema", "psutil", "pluggy"} & set(modules)


async def test_prints_and_large_values_leave_the_protocol_intact(package):
    value = {"bytes": os.urandom(12 << 20), "text": "é\n" * (2 << 20), "list": [b"", None]}
    async with Worker(package()) as worker:
        assert await worker.call("run", "print('{' * 999_999); os.write(1, b'\\0'); return 1") == 1
        assert await worker.call("echo", value) == value


async def test_each_fault_costs_one_call_and_no_other_plugin(package):
    faults = [
        ("run", "raise ValueError('no')", plugins.PluginHandlerError, 0),
        ("run", "return {1}", plugins.PluginEncodingError, 0),
        ("run", "await self.host.get_config('A')", plugins.PluginPermissionError, 0),
        ("sample.quick", "while True: pass", plugins.PluginTimeoutError, 1),
        ("run", "os._exit(7)", plugins.PluginCrashError, 1),
        ("run", "os.fork() and os._exit(7); time.sleep(600)", plugins.PluginCrashError, 1),
        ("run", "kept = b'x' * (150 << 20); time.sleep(600)", plugins.PluginMemoryError, 1),
    ]
    folder = package(operations=[QUICK], runtime={"memoryMb": 64})
    async with Worker(folder) as worker, Worker(package("other")) as other:
        for operation, code, error, restarts in faults:
            before = worker.restarts
            with pytest.raises(error, match="plugin sample") as caught:
                await worker.call(operation, code, correlation_id="r-2")
            assert caught.value.correlation_id == "r-2"
            assert await worker.call("echo", 1) == await other.call("echo", 1) == 1
            assert worker.restarts - before == restarts, code
        assert other.restarts == 0


async def test_schemas_are_enforced_and_logs_hold_no_input(package, caplog):
    caplog.set_level(logging.DEBUG, "qarig.plugin_platform")
    schemas = {"inputSchema": {"required": ["a"]}, "outputSchema": {"required": ["b"]}}
    strict = {"key": "sample.strict", "handlerName": "echo", **schemas}
    async with Worker(package(operations=[strict])) as worker:
        with pytest.raises(plugins.PluginInputError, match="'a' is a required"):
            await worker.call("sample.strict", {"b": "private words"})
        with pytest.raises(plugins.PluginOutputError, match="'b' is a required"):
            await worker.call("sample.strict", {"a": "private words"})
        assert await worker.call("sample.strict", {"a": 1, "b": b"x"}) == {"a": 1, "b": b"x"}
    assert "input=dict[1]" in caplog.text
    assert "private" not in caplog.text


async def test_concurrency_and_the_queue_are_bounded(package):
    entered, release = [], asyncio.Event()

    class Gate:
        @plugins.hookimpl
        def plugin_host_methods(self):
            return {"hold": plugins.HostMethod(lambda _, n: entered.append(n) or release.wait())}

    folder, host = package(runtime={"maxConcurrency": 2}), Host(extensions=[Gate()])
    async with Worker(folder, host=host, limits=Limits(queue=2)) as worker:
        calls = [asyncio.create_task(worker.call("relay", ["hold", n])) for n in range(5)]
        await wait_for(lambda: len(entered) == 2, timeout=60)
        with pytest.raises(plugins.PluginBusyError):
            await calls.pop()
        calls.pop(2).cancel()
        await worker.health()
        assert entered == [0, 1]
        release.set()
        assert await asyncio.gather(*calls) == [{"value": True}] * 3
    assert entered == [0, 1, 3]


async def test_sync_handlers_run_side_by_side(package):
    methods = (
        "import threading\nboth = threading.Barrier(2)\ndef meet(s, _): return s.both.wait(60)"
    )
    meet = {"key": "sample.meet", "handlerName": "meet"}
    folder = package(methods=methods, operations=[meet], runtime={"maxConcurrency": 2})
    async with Worker(folder) as worker:
        places = await asyncio.gather(worker.call("sample.meet"), worker.call("sample.meet"))
    assert sorted(places) == [0, 1]


async def test_a_start_that_never_finishes_is_ended(package):
    worker = Worker(package(methods="while True: pass"), limits=Limits(start_timeout=0.3))
    with pytest.raises(plugins.PluginStartError, match="plugin sample: did not start: load timed"):
        await worker.start()
    assert (worker.state, worker.pid) == ("stopped", None)


async def test_restarts_have_a_limit(package):
    async with Worker(package(), limits=Limits(restarts=2, backoff=0.01)) as worker:
        for _ in range(3):
            with pytest.raises(plugins.PluginCrashError, match="status 5"):
                await worker.call("run", "sys.exit(5)")
        with pytest.raises(plugins.PluginUnavailableError, match="gave up after 2 restarts"):
            await worker.call("echo")
        assert (worker.state, worker.restarts) == ("failed", 2)


async def test_nothing_outlives_a_stop(package):
    async with Worker(package()) as worker:
        pids = await worker.call("run", DAEMON)
    assert not psutil.pid_exists(pids[0])
    assert not alive(pids[1])


def test_nothing_outlives_the_death_of_the_host(package):
    script = f"""
import asyncio, os
from qarig.plugin_platform import Worker
async def main():
    async with Worker({str(package())!r}) as worker:
        print(*await worker.call("run", {DAEMON!r}), flush=True)
        await worker.call("run", "os.kill(os.getppid(), 9)\\nwhile True: pass")
asyncio.run(main())
"""
    with Child([sys.executable, "-c", script]) as host:
        assert host.wait(timeout=120) == -9
        pids = [int(word) for word in host.output.split()]
        assert len(pids) == 2
        wait_for_sync(lambda: not any(map(alive, pids)), timeout=60)
