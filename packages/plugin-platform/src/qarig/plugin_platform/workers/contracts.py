"""What the manifest promises about each handler's input and answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qarig.plugin_platform.errors import PluginError, PluginOutputError, PluginPermissionError
from qarig.plugin_platform.packages.manifest import EventSpec, HandlerSpec, Manifest
from qarig.plugin_platform.packages.schemas import Schema

_REPLY = {
    "type": "object",
    "required": ["kind"],
    "properties": {"kind": {"type": "string"}},
    "if": {"properties": {"kind": {"const": "text"}}},
    "then": {"required": ["content"], "properties": {"content": {"type": "string"}}},
}
_MESSAGE_ANSWER = {
    "type": ["object", "null"],
    "required": ["handled"],
    "properties": {"handled": {"type": "boolean"}, "replies": {"type": "array", "items": _REPLY}},
}
_SICK = frozenset({"unhealthy", "error", "failed", "fail", "down", "offline"})


@dataclass(frozen=True, slots=True)
class Contract:
    spec: HandlerSpec
    scope: str
    seconds: float
    input: Schema | None
    output: Schema | None
    may_reply: bool

    def breach(self, answer: Any) -> tuple[type[PluginError], str] | None:
        if self.output and (problem := self.output.breach(answer)):
            promise = "an event's answer" if isinstance(self.spec, EventSpec) else "outputSchema"
            return PluginOutputError, f"gave an output that breaks {promise}: {problem}"
        if not self.may_reply and isinstance(answer, dict) and answer.get("replies"):
            return PluginPermissionError, "replied without the permission bot.reply"
        return None


def contracts(manifest: Manifest) -> dict[str, Contract]:
    """By scope, which is `kind:key`."""
    found = {}
    for kind in ("operations", "events", "tasks"):
        for spec in getattr(manifest, kind):
            takes, gives = (getattr(spec, f"{way}_schema", None) for way in ("input", "output"))
            if kind == "events" and spec.event_name == "message":
                gives = _MESSAGE_ANSWER
            found[f"{kind}:{spec.key}"] = Contract(
                spec,
                scope=f"{kind}:{spec.key}",
                seconds=getattr(spec, "timeout_ms", manifest.runtime.timeout_ms) / 1000,
                input=Schema(takes) if takes else None,
                output=Schema(gives) if gives else None,
                may_reply=kind != "events" or "bot.reply" in manifest.permissions,
            )
    return found


def is_healthy(answer: object) -> bool:
    """`health()` is taken as healthy unless it says otherwise."""
    if isinstance(answer, Mapping):
        flags = [answer[key] for key in ("ok", "healthy") if key in answer]
        return all(flags) and all(map(is_healthy, [*flags, answer.get("status")]))
    return answer is not False and not (isinstance(answer, str) and answer.lower() in _SICK)


def outline(value: object) -> str:
    """The shape of an input, for logs. Neither values nor keys appear: both can be users' text."""
    if isinstance(value, dict | list | str | bytes):
        return f"{type(value).__name__}[{len(value)}]"
    return type(value).__name__
