"""Whether a later request of a conversation still has its system prompt, once."""

_SHORTEST = 12


def main_instruction(system: str) -> str | None:
    """The line by which a system prompt is known again, if it has one that is long enough."""
    line = max(system.splitlines(), key=len, default="").strip()
    return line if len(line) >= _SHORTEST else None


def system_prompt_problem(first: str, system: str, prompt: str) -> str | None:
    """`first` is the first request's system text. `system` and `prompt` are a later one's."""
    if not (line := main_instruction(first)):
        return None
    if not system.strip() and line not in prompt:
        return "a later request has no system prompt"
    # One more may be a reminder.
    if system.count(line) > first.count(line) + 1:
        return "the system prompt is added again and again"
    return None
