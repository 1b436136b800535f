"""What the page shows at one moment, over all its frames."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

STOP_SHOWS = "the stop button shows"
"""The one of `sensor.js`'s busy signs that some pages show all the time."""
INPUT_LOCKED = "the input is disabled"


class Line(NamedTuple):
    text: str
    kind: Literal["text", "trim", "error"] = "text"
    """`trim` is what stands around a message: names, times, buttons."""
    role: Literal["", "user", "assistant", "reply"] = ""
    """`reply` is certain, from a selector. The others are guessed from class names."""
    path: tuple[int, ...] = ()
    """The ids of the blocks around it, from the body inwards."""
    id: int = 0
    side: bool = False
    """It stands in a panel beside the chat, such as a list of chats."""
    toast: bool = False
    """It stands in a notification that floats over the page."""


class Box(NamedTuple):
    score: float
    value: str
    enabled: bool
    covered: bool
    path: list[int]


@dataclass
class PageSnapshot:
    url: str = ""
    title: str = ""
    parsed: bool = False
    lines: list[Line] = field(default_factory=list)
    cut: bool = False
    """The page has more text than was read."""
    fields: str = ""
    """What stands in its inputs, but for passwords."""
    box: Box | None = None
    bubbles: int = 0
    busy: set[str] = field(default_factory=set)
    finishes: int = 0
    """How often a part of the page has stopped being `aria-busy`."""
    timers: int = 0
    """Those of its short timers that have yet to fire."""
    spinners: int = 0
    controls: list[str] = field(default_factory=list)
    pictures: int = 0
    framework: str | None = None
    ran: bool = False
    handlers: list[str] = field(default_factory=list)
    overflow: int = 0

    def add(self, frame: dict[str, Any], *, main: bool) -> bool:
        """Take in one frame's report. True if it has the best box so far."""
        self.lines += [
            Line(**line | {"text": " ".join(line["text"].split()), "path": tuple(line["path"])})
            for line in frame["lines"]
        ]
        self.cut |= frame["cut"]
        self.fields += f"{frame['fields']}\n"
        self.bubbles += frame["bubbles"]
        self.busy |= set(frame["busy"])
        self.finishes += frame["finishes"]
        self.timers += frame["timers"]
        self.spinners += frame["spinners"]
        self.controls += frame["controls"]
        self.pictures += frame["pictures"]
        self.framework = self.framework or frame["framework"]
        self.ran |= frame["ran"]
        self.handlers += frame["handlers"]
        if main:
            self.title, self.overflow = frame["title"], frame["overflow"]
            self.parsed = frame["parsed"]
        if frame["box"] and (not self.box or frame["box"]["score"] > self.box.score):
            self.box = Box(**frame["box"])
            return True
        return False

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @property
    def working(self) -> bool:
        return bool(self.busy - {STOP_SHOWS})

    @property
    def empty(self) -> bool:
        return not (self.lines or self.controls or self.pictures)
