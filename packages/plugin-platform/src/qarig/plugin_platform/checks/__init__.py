"""The checks, by group."""

from qarig.plugin_platform.checks import calls, gate, host, manifest, start, stop

_GROUPS = (manifest, start, calls, host, stop, gate)
ALL_CHECKS = [check for group in _GROUPS for check in group.checks]
