"""Everything that the runtime says to an agent."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from qarig.tool_offload.model import WAKEUPS, Conversation, Entry, Placeholder, TaskInfo

_TAG = re.compile(r"(?i)<(?=\W{0,64}system)")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
LONGEST_PROGRESS = 200


def inert(text: str) -> str:
    """A tool's text can neither close nor forge our tags, nor hold what a database refuses."""
    return _UNSTORABLE.sub("\ufffd", _TAG.sub("&lt;", text))


def placeholder(task: TaskInfo, deadline: float) -> Placeholder:
    text = (
        f"The tool '{inert(task.tool)}' took over {deadline:g} s and goes on in the background "
        f"(id={task.id}). You will be notified when it ends, so do not call it again or wait for "
        "it. ToolStop stops it."
    )
    return Placeholder(text, task.call_id, task.id)


def no_room(task: TaskInfo, deadline: float, reason: str) -> Placeholder:
    text = f"The tool '{inert(task.tool)}' took over {deadline:g} s and was cancelled: {reason}."
    return Placeholder(text, task.call_id)


def shortened(text: str, limit: int, dropped: int = 0) -> str:
    cut = max(len(text) - limit, 0) + dropped
    note = f"\n[cut: the result is {cut:,} characters over the limit of {limit:,}]"
    return text[:limit] + note if cut else text


def wakeup(conversation: Conversation) -> Entry:
    ids = {name: getattr(conversation, name) for name in ("user_id", "session_id", "agent_id")}
    return Entry(WAKEUPS, conversation.key, ids)


def notification(task: TaskInfo, ending: str) -> tuple[Entry, Entry]:
    """The hint for the conversation's inbox, and its wakeup."""
    text = inert(f"The tool '{task.tool}' in the background (id={task.id}) {ending}")
    source = {"label": "tool_output", "sublabel": f"{task.tool} · {task.call_id}"}
    hint = {
        "type": "hint",
        "id": task.id,
        "source": json.dumps(source, ensure_ascii=False),
        "hint": [
            {"type": "text", "text": f"<system-notification>{text}</system-notification>"},
            *getattr(ending, "media", ()),
        ],
    }
    return Entry(task.conversation.inbox, task.id, hint), wakeup(task.conversation)


WAKING = Conversation("", "wakeups in progress", "")
"""The registry lists these under this conversation, so that no agent sees them as its tasks."""


def waking(conversation: Conversation, hints: Sequence[Mapping[str, Any]]) -> TaskInfo:
    """A task that stands for a wakeup while it is served, with all that is needed to redo it."""
    work = json.dumps([asdict(conversation), hints])
    return TaskInfo(f"wakeup-{secrets.token_hex(8)}", WAKING, "wakeup", work)


def after_death(task: TaskInfo) -> Sequence[Entry]:
    """What is queued for a task whose process died."""
    if task.conversation != WAKING:
        lost = "was lost: the process that ran it died. Whether it had any effect is unknown."
        return notification(task, lost)
    ids, hints = json.loads(task.call_id)
    conversation = Conversation(**ids)
    return [*(Entry(conversation.inbox, hint["id"], hint) for hint in hints), wakeup(conversation)]


def listing(tasks: Sequence[TaskInfo]) -> str:
    lines = (
        f"id={task.id} {task.tool}: {task.state}"
        + (f", latest progress: {' '.join(task.progress.split())}" if task.progress else "")
        for task in tasks
    )
    return inert("\n".join(lines)) or "No tool is running in the background."


def hint_text(hint: Mapping[str, Any]) -> str:
    """The text of a hint, as the model should see it."""
    content = hint["hint"]
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def hint_media(hint: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The `source` of each image or file of a hint: its `media_type`, and `data` or `url`."""
    blocks = () if isinstance(hint["hint"], str) else hint["hint"]
    return [block["source"] for block in blocks if block.get("type") == "data"]
