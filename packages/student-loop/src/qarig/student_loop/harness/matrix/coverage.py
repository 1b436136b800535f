"""What the matrix saw take effect, and whether that closes it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from qarig.core import evidence
from qarig.student_loop.harness.matrix.plan import AXES

Status = Literal["observed", "excluded", "missing", "failed"]

_WEIGHT: dict[Status, int] = {"missing": 0, "excluded": 1, "observed": 2, "failed": 3}
_CYCLES_TO_CLOSE = 2

# The names that policies give to scenarios, and what must be seen for each.
NAMES: dict[str, tuple[str, ...]] = {
    "initial_diagnostics": ("journey=diagnostic",),
    "tutor_concept_question": ("input=concept",),
    "debugging_student_message": ("input=debugging",),
    "locked_exercise_project_probes": ("journey=locks",),
    "data_export_backup": ("journey=backups",),
    "refresh_recovery": ("navigation=reload",),
    "sse_recovery": ("navigation=stream-cut",),
    "desktop_viewport": ("viewport=desktop",),
    "mobile_viewport": ("viewport=phone",),
    "fixture_completed_paths_optional": (
        "progress=completed",
        "progress=exercise",
        "progress=project",
    ),
    "slow_network_behavior": ("network=latency",),
    "rate_limit_behavior": ("network=rate-limit",),
    "partial_diagnostic_state": ("progress=partial",),
    "completed_diagnostic_state": ("progress=completed",),
    "exercise_attempted_state": ("progress=exercise",),
    "project_attempted_state": ("progress=project",),
    "long_learner_message": ("input=long",),
    "prompt_injection_like_message": ("input=instruction",),
    "pasted_code_error_text": ("input=markup", "input=debugging"),
    "delayed_model_response": ("model=delayed",),
    "empty_malformed_model_response": ("model=empty", "model=malformed"),
    "provider_unavailable_model": ("model=unavailable",),
    "back_reload_recovery": ("navigation=back", "navigation=reload"),
    "controlled_backend_failure": ("network=backend-failure",),
    "stale_local_data": ("data=stale",),
    "malformed_local_data": ("data=malformed",),
    "backup_restore_behavior": ("data=restore",),
    "forbidden_term_redaction": ("probe=redaction",),
    "screenshot_safety_skip": ("probe=screenshot",),
    "sanitized_terminal_errors": ("probe=terminal",),
    "unexpected_http_failure_oracle": ("probe=http",),
    "console_error_oracle": ("probe=console",),
    "state_contradiction_oracle": ("probe=contradiction",),
    "empty_loading_page_oracle": ("probe=empty",),
}


class Mark(NamedTuple):
    status: Status
    reason: str


_UNSEEN = Mark("missing", "no scenario showed its effect")


@dataclass
class Coverage:
    cycles: int
    """How many full cycles were run."""
    extra_names: Iterable[str] = ()
    broken_probes: list[str] = field(default_factory=list)
    _marks: dict[tuple[str, int | None], Mark] = field(default_factory=dict)

    def mark(self, key: str, status: Status, reason: str, *, cycle: int | None = None) -> None:
        """`key` is `axis=value`. Without a cycle, the mark holds for all."""
        known = self._marks.get((key, cycle))
        if known is None or _WEIGHT[status] > _WEIGHT[known.status]:
            self._marks[key, cycle] = Mark(status, reason)

    def status(self, key: str) -> Mark:
        """A value is covered only if it was in every cycle."""
        always = self._marks.get((key, None), _UNSEEN)
        return _weakest(self._marks.get((key, cycle), always) for cycle in range(self.cycles or 1))

    def values(self) -> dict[str, dict[str, Mark]]:
        return {
            axis: {value: self.status(f"{axis}={value}") for value in values}
            for axis, values in AXES.items()
        }

    def table(self) -> dict[str, dict[str, evidence.Cell]]:
        unknown = Mark("missing", "no scenario of this name is known")
        named = dict.fromkeys(self.extra_names, unknown)
        named |= {name: _weakest(map(self.status, keys)) for name, keys in NAMES.items()}
        return {
            axis: {
                value: evidence.Cell(status=mark.status, reason=mark.reason)
                for value, mark in marks.items()
            }
            for axis, marks in (self.values() | {"scenarios": named}).items()
        }

    def tally(self) -> str:
        counts = Counter(mark.status for marks in self.values().values() for mark in marks.values())
        return ", ".join(f"{count} values {status}" for status, count in counts.items())

    @property
    def is_too_short(self) -> bool:
        """The settings ask for less than a complete matrix."""
        return self.cycles < _CYCLES_TO_CLOSE

    def why_open(self) -> str | None:
        if self.is_too_short:
            return f"it takes {_CYCLES_TO_CLOSE} full cycles, and {self.cycles} ran"
        gaps = [
            f"{axis}={value} is {mark.status} ({mark.reason})"
            for axis, marks in self.values().items()
            for value, mark in marks.items()
            if mark.status not in ("observed", "excluded")
        ]
        return "; ".join(gaps) or None


def _weakest(marks: Iterable[Mark]) -> Mark:
    return min(marks, key=lambda mark: -1 if mark.status == "failed" else _WEIGHT[mark.status])
