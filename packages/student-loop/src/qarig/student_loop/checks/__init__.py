"""The checks, by group. Some read what the journey recorded, and some use the chat themselves."""

from qarig.student_loop.checks import (
    composing,
    console,
    faults,
    forms,
    history,
    http,
    interrupting,
    journey,
    markup,
    matrix,
    page,
    phone,
    privacy,
    prompt,
    rendering,
    reply,
    scrolling,
)

_RECORDED = (journey, console, http, page, reply, markup, phone)
_PLAYED = (prompt, interrupting, scrolling, composing, rendering, history, privacy, forms, faults)
JOURNEY_CHECKS = [check for group in _RECORDED for check in group.checks]
ACTION_CHECKS = list(journey.action_checks)
MATRIX_CHECKS = list(matrix.checks)
SESSION_CHECKS = [check for group in _PLAYED for check in group.checks]
