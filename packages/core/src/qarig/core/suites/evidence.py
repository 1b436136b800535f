"""The kinds of evidence that reports draw. Pass one as `Finding("...", **evidence.stream(...))`."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, NotRequired, TypedDict

__all__ = ["Cell", "Moment", "Step", "coverage", "request", "steps", "stream", "timeline"]


class Step(TypedDict):
    """One thing that a user did."""

    name: str
    status: str
    duration_ms: int
    screenshot: NotRequired[str | None]
    """A file, relative to the run's folder."""
    note: NotRequired[str | None]


class Moment(TypedDict):
    """Something that happened to one actor, such as a replica."""

    lane: str
    at_ms: int
    text: str


class Cell(TypedDict):
    """Whether one value of an axis was covered."""

    status: str
    reason: NotRequired[str | None]


class HttpRequest(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: object
    ca_bundle: str | None = None


def request(
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    body: object = None,
    *,
    ca_bundle: object = None,
) -> dict[str, object]:
    """The HTTP request that caused a finding, as it was sent. `body` is text or JSON data.

    `ca_bundle` is the file of certificates that the client was told to trust.
    """
    trusted = str(ca_bundle) if ca_bundle else None
    return {"request": HttpRequest(method, url, dict(headers or {}), body, trusted)}


def stream(events: Iterable[str], marked: int | None = None) -> dict[str, object]:
    """The events of a stream, and the index of the one that is wrong."""
    return {"stream": {"events": list(events), "marked": marked}}


def steps(taken: Iterable[Step]) -> dict[str, object]:
    """What a user did, in order, with screenshots."""
    return {"steps": list(taken)}


def timeline(moments: Iterable[Moment]) -> dict[str, object]:
    """What happened when, in one lane for each actor."""
    return {"timeline": list(moments)}


def coverage(axes: Mapping[str, Mapping[str, Cell]]) -> dict[str, object]:
    """Which values of each axis were covered."""
    return {"coverage": {axis: dict(cells) for axis, cells in axes.items()}}
