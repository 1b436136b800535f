import asyncio
import os
import socket
import sys
import time

import httpx
import psutil
import pytest

from qarig.core import AppSettings, CannotRunError, Child
from qarig.kernel_testing import KernelClient, pid_owning_local_port, start_replicas, sync

SERVER = """
import os, signal, sys, urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

def note(what):
    with open("order", "a") as file:
        print(what, os.environ["REPLICA"], file=file)

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 200
        if self.path == "/store":
            try:
                urllib.request.urlopen(os.environ["STORE_URL"], timeout=60).close()
            except OSError:
                status = 503
        self.send_response(status)
        self.end_headers()

note("starts")
signal.signal(signal.SIGTERM, lambda *_: sys.exit(note("stops")))
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler, False)
note("migrated")
server.server_bind(), server.server_activate(), server.serve_forever()
"""


@pytest.fixture
def command(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    return AppSettings(start=f"{sys.executable} server.py {{port}}; true", cwd=tmp_path)


async def status(replica, path="/", timeout=60):
    return (await KernelClient(replica.url).get(path, timeout=timeout)).status_code


async def test_a_killed_replicas_temporary_files_are_removed(command, tmp_path):
    untidy = AppSettings(start=f"mktemp > made; {command.start}", cwd=tmp_path)
    async with start_replicas(untidy, count=1) as (replica,):
        await replica.kill()
        made = tmp_path / (tmp_path / "made").read_text().strip()
        assert made.exists()
    assert not made.exists()


async def test_each_fault_hits_one_replica(command, tmp_path):
    async with start_replicas(command, count=3) as (first, second, third):
        assert (tmp_path / "order").read_text().startswith("starts 1\nmigrated 1\n")
        await first.pause()
        with pytest.raises(httpx.ReadTimeout):
            await status(first, timeout=0.3)
        await first.resume()
        await second.kill()
        await third.stop()
        assert [replica.running for replica in (first, second, third)] == [True, False, False]
        with pytest.raises(httpx.ConnectError):
            await status(second)
        stops = [line for line in (tmp_path / "order").read_text().splitlines() if "stops" in line]
        assert stops == ["stops 3"]
        await second.restart()
        assert [await status(first), await status(second)] == [200, 200]
        await first.pause()
        pids = [first.pid, second.pid]
    assert not any(map(psutil.pid_exists, pids))


async def test_one_link_is_cut_or_slow_and_the_other_is_not(command):
    callers, replicas = [], None

    async def store(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        callers.append(True)
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(store, "127.0.0.1", 0) as server:
        stores = {"STORE_URL": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"}
        async with start_replicas(command, stores=stores) as replicas:
            link = replicas[0].links["STORE_URL"]
            await link.cut()
            assert [await status(replica, "/store") for replica in replicas] == [503, 200]
            await link.restore()
            await link.delay(0.2)
            started = time.monotonic()
            assert await status(replicas[0], "/store") == 200
            assert time.monotonic() - started >= 0.4
            await link.cut(silent=True)
            stuck = asyncio.create_task(status(replicas[0], "/store"))
            assert not (await asyncio.wait([stuck], timeout=0.6))[0]
            assert len(callers) == 2
            await link.restore()
            assert await stuck == 200


def test_replicas_for_a_sync_test(command):
    with sync.start_replicas(command, stores={"STORE_URL": "http://127.0.0.1:1"}) as replicas:
        replicas[1].links["STORE_URL"].cut()
        assert sync.KernelClient(replicas[1].url).get("/store").status_code == 503
        replicas[0].kill()
        assert [replica.running for replica in replicas] == [False, True]


@pytest.mark.parametrize(
    ("ending", "cause"), [("exit 7", "exited with status 7"), ("sleep 600", "was not ready after")]
)
async def test_a_replica_that_never_gets_ready_leaves_nothing(command, tmp_path, ending, cause):
    second = f'echo $$ >> pids; [ $REPLICA = 2 ] && echo "no config" && {ending}; {command.start}'
    settings = command.model_copy(update={"start": second, "start_timeout": 4})
    with pytest.raises(CannotRunError, match=rf"(?s)replica 2: .*{cause}.*no config"):
        await start_replicas(settings).__aenter__()
    assert not any(psutil.pid_exists(int(pid)) for pid in (tmp_path / "pids").read_text().split())


@pytest.mark.parametrize(
    ("family", "host"), [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")]
)
def test_the_owner_of_a_port_is_found_through_wrappers(family, host):
    with socket.create_server((host, 0), family=family) as server:
        server.settimeout(60)
        address = server.getsockname()[:2]
        client = f"import socket, time; c = socket.create_connection({address}); time.sleep(600)"
        with (
            Child(
                ["sh", "-c", 'sh -c \'"$0" -c "$1"; true\' "$0" "$1"; true', sys.executable, client]
            ) as wrapper,
            Child("sleep 600") as bystander,
        ):
            connection, (_, port, *_) = server.accept()
            with connection:
                assert pid_owning_local_port(port, [bystander.pid, wrapper.pid]) == wrapper.pid
                assert pid_owning_local_port(port, [os.getpid(), wrapper.pid]) == wrapper.pid
                assert pid_owning_local_port(port, [bystander.pid, 2**22 + 1]) is None
