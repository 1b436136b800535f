"""Append stores that do not do their job."""

import contextlib
import itertools
import threading

from qarig.wire_log import AppendLog

_opened = itertools.count()


def dead(folder):
    raise ConnectionRefusedError("the store's server is down")


class Hangs(AppendLog):
    def flush(self):
        threading.Event().wait(600)


class Refuses(AppendLog):
    def append(self, scope, key, record):
        raise PermissionError("read-only")


def _healthy_for(openings, folder):
    return AppendLog(folder) if next(_opened) < openings else dead(folder)


def answers_once(folder):
    return _healthy_for(1, folder)


def dies_half_way(folder):
    return _healthy_for(4, folder)


def _target(name):
    return contextlib.nullcontext(
        {"store": f"{__file__}:{name}", "timeout": 1, "only": ["append.*"]}
    )


TARGETS = {
    "dead": lambda: _target("dead"),
    "hangs": lambda: _target("Hangs"),
    "refuses": lambda: _target("Refuses"),
    "answers once": lambda: _target("answers_once"),
    "dies half-way": lambda: _target("dies_half_way"),
}
