import socket

import pytest

from qarig.core import CannotRunError, throwaway_redis


def ask(port, command):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(command + b"\r\n")
        return connection.recv(100)


@pytest.mark.long
def test_each_server_is_its_own_and_ends_with_the_block():
    with throwaway_redis() as one, throwaway_redis() as other:
        assert one.url == f"redis://127.0.0.1:{one.port}/0"
        assert ask(one.port, b"SET key 1") == b"+OK\r\n"
        assert ask(one.port, b"EXISTS key") == b":1\r\n"
        assert ask(other.port, b"EXISTS key") == b":0\r\n"
    with pytest.raises(ConnectionRefusedError):
        ask(one.port, b"PING")


def test_a_missing_binary_gives_the_install_line(monkeypatch, tmp_path):
    monkeypatch.setenv("QA_REDIS", str(tmp_path))
    with pytest.raises(CannotRunError, match=r"Redis is not at .* Install it with"):
        throwaway_redis().__enter__()
