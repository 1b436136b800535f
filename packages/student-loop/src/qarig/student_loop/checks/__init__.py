"""The checks, by group. Each reads what the journey recorded."""

from qarig.student_loop.checks import console, http, journey, markup, matrix, page, phone, reply

_GROUPS = (journey, console, http, page, reply, markup, phone)
JOURNEY_CHECKS = [check for group in _GROUPS for check in group.checks]
ALL_CHECKS = [*JOURNEY_CHECKS, *matrix.checks]
