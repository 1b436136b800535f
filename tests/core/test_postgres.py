import os
import sys
import tarfile
from pathlib import Path

import asyncpg
import psutil
import pytest

from qarig.core import CannotRunError, Child, find_program, throwaway_postgres, wait_for_sync


async def query(url, sql):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


async def test_commits_outlive_restarts_and_nothing_outlives_the_block(monkeypatch):
    monkeypatch.setenv("PGPORT", "not a port")
    with throwaway_postgres(settings={"work_mem": "7MB"}) as server:
        monkeypatch.delenv("PGPORT")
        assert await query(server.url, "show work_mem") == "7MB"
        await query(server.url, "create table kept as select 41 as n")
        server.restart()
        await query(server.url, "update kept set n = n + 1")
        server.restart(crash=True)
        assert await query(server.url, "select n from kept") == 42
        with pytest.raises(asyncpg.InvalidPasswordError):
            await asyncpg.connect(server.url, password="another user's guess")
        data = Path(await query(server.url, "show data_directory"))
        pid = int((data / "postmaster.pid").read_text().split()[0])
        assert psutil.Process(pid).uids().effective != 0
    assert not data.parent.exists()
    assert not psutil.pid_exists(pid)


async def test_a_killed_owner_leaves_nothing():
    script = (
        "import signal; from qarig.core import throwaway_postgres\n"
        "with throwaway_postgres() as server: print(server.url); signal.pause()"
    )
    with Child([sys.executable, "-uc", script]) as owner:
        owner.wait_ready_sync(lambda: owner.output.endswith("\n"), timeout=120)
        data = Path(await query(owner.output.strip(), "show data_directory"))
        postmaster = psutil.Process(int((data / "postmaster.pid").read_text().split()[0]))
        os.kill(owner.pid, 9)
        wait_for_sync(lambda: not data.parent.exists(), timeout=60)
        assert not postmaster.is_running() or postmaster.status() == psutil.STATUS_ZOMBIE


async def test_a_cached_cluster_is_new_each_time_and_a_broken_one_is_replaced(
    monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ids = []
    for attempt in ("initdb", "cached", "broken", "cached"):
        if attempt == "broken":
            with tarfile.open(next(tmp_path.glob("qarig/postgres/*.tar")), "a") as entry:
                entry.addfile(tarfile.TarInfo("data/global/pg_control"))
        with throwaway_postgres() as server:
            await query(server.url, "create table once ()")
            ids.append(await query(server.url, "select system_identifier from pg_control_system()"))
    assert ids[0] == ids[1] != ids[2] == ids[3]
    assert (tmp_path / "qarig/postgres").stat().st_mode & 0o077 == 0


def test_a_wrong_setting_gives_the_servers_own_words(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(CannotRunError, match="wrok_mem"):
        throwaway_postgres(settings={"wrok_mem": "1MB"}).__enter__()


def test_missing_binaries_give_the_install_line(monkeypatch, tmp_path):
    assert find_program("postgres")
    monkeypatch.setenv("QA_POSTGRES", str(tmp_path))
    with pytest.raises(CannotRunError, match="Install it with"):
        throwaway_postgres().__enter__()
