"""Joins in, once, when a conversation keeps repeating one message."""

from dataclasses import dataclass
from typing import Any

from qarig.plugin_platform.sdk import Options

DEFAULTS = {
    "PLUGIN_REPEATER_THRESHOLD": 4,
    "PLUGIN_REPEATER_MAX_TEXT_LENGTH": 120,
    "PLUGIN_REPEATER_MIN_INTERVAL_MS": 600_000,
    "PLUGIN_REPEATER_STATE_TTL_MS": 600_000,
    "PLUGIN_REPEATER_CONFIG_CACHE_TTL_MS": 2_000,
}
COMMAND_MARKS = ("!", "！", "/")


@dataclass
class Streak:
    text: str
    count: int
    seen_at: float


def _number(value: Any, default: int) -> int:
    try:
        return number if (number := int(value)) >= 0 else default
    except (TypeError, ValueError):
        return default


class Repeater:
    def __init__(self, options: Options) -> None:
        self._host, self._now = options.host, options.now
        self._streaks: dict[str, Streak] = {}
        # Apart from the streaks, so that a reset does not lift the pause between echoes.
        self._echoed_at: dict[str, float] = {}
        self._settings: dict[str, int] = {}
        self._settings_until = float("-inf")

    def health(self) -> dict[str, Any]:
        return {"ok": True, "conversations": len(self._streaks)}

    async def handle_message(self, event: dict[str, Any]) -> dict[str, Any]:
        now = self._now().timestamp() * 1000
        await self._refresh(now)
        room, text = event["conversationKey"], " ".join((event.get("text") or "").split())
        earlier = self._streaks.pop(room, None)
        if event.get("isSelf") or not self._is_plain(text):
            return {"handled": False, "replies": []}
        fresh = earlier and now - earlier.seen_at <= self._settings["STATE_TTL_MS"]
        count = earlier.count + 1 if earlier and fresh and earlier.text == text else 1
        self._streaks[room] = Streak(text, count, now)
        pause = now - self._echoed_at.get(room, float("-inf"))
        if count != self._settings["THRESHOLD"] or pause < self._settings["MIN_INTERVAL_MS"]:
            return {"handled": False, "replies": []}
        self._echoed_at[room] = now
        return {"handled": True, "replies": [{"kind": "text", "content": text}]}

    def _is_plain(self, text: str) -> bool:
        fits = 0 < len(text) <= self._settings["MAX_TEXT_LENGTH"]
        return fits and "[CQ:" not in text and not text.startswith(COMMAND_MARKS)

    async def _refresh(self, now: float) -> None:
        """Read the config again when it is stale, and forget quiet conversations."""
        if now < self._settings_until:
            return
        values = await self._host.get_config_many(list(DEFAULTS))
        self._settings = {
            key.removeprefix("PLUGIN_REPEATER_"): _number(values[key], default)
            for key, default in DEFAULTS.items()
        }
        self._settings_until = now + self._settings["CONFIG_CACHE_TTL_MS"]
        oldest = now - self._settings["STATE_TTL_MS"]
        self._streaks = {room: s for room, s in self._streaks.items() if s.seen_at >= oldest}
        oldest = now - self._settings["MIN_INTERVAL_MS"]
        self._echoed_at = {room: at for room, at in self._echoed_at.items() if at >= oldest}


def create_plugin(options: Options) -> Repeater:
    return Repeater(options)
