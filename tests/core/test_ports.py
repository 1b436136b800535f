import socket
import subprocess
import sys

from qarig.core import free_port
from qarig.core.processes import ports

ANOTHER_RUN = """
import sys
from qarig.core.processes import ports
ports._PORTS = range(int(sys.argv[1]), int(sys.argv[1]) + 1)
ports.free_port()
"""


def test_a_port_is_below_those_of_outgoing_connections_and_any_server_can_take_it():
    given = [free_port() for _ in range(50)]
    with socket.socket() as outgoing, socket.socket() as server:
        outgoing.bind(("127.0.0.1", 0))
        assert max(given) < outgoing.getsockname()[1]
        server.bind(("127.0.0.1", given[-1]))
        server.listen()
    assert len(set(given)) == 50
    assert len(ports._claims) < 50


def test_another_run_does_not_get_a_port_whose_server_has_yet_to_start():
    command = [sys.executable, "-c", ANOTHER_RUN, str(free_port())]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert "no loopback port" in done.stderr
