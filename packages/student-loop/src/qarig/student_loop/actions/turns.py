"""A question and its reply, with markers by which both are known anywhere. No I/O."""

from dataclasses import dataclass, field
from typing import Any

from qarig.model_fake import Request

_QUESTION = "What is a list good for, and when is a tuple the better choice?"
_ANSWER = "A list keeps its items in order, and it can grow."


@dataclass(eq=False)
class Turn:
    id: str
    """Letters and digits that no other turn has."""
    asks: str = _QUESTION
    says: str = _ANSWER
    version: int = 1
    """It rises when the reply is made anew."""
    manner: dict[str, Any] = field(default_factory=dict)
    """Further keys of the fake's reply, such as a gate or a fault."""
    requests: list[Request] = field(default_factory=list)
    whole: bool = False
    """The page has shown the reply to its end."""
    overlaps: bool = False
    """It ran beside another turn, so their order is the app's choice."""

    @property
    def tag(self) -> str:
        """Starts the question, and so often becomes the title of a chat."""
        return f"q{self.id}"

    @property
    def end(self) -> str:
        """Ends the question."""
        return f"e{self.id}"

    @property
    def title(self) -> str:
        """What the model says if it is asked to name the chat."""
        return f"t{self.id}"

    @property
    def opening(self) -> str:
        return f"a{self.id}v{self.version}"

    @property
    def closing(self) -> str:
        return f"z{self.id}v{self.version}"

    @property
    def markers(self) -> tuple[str, str, str]:
        return self.end, self.opening, self.closing

    @property
    def question(self) -> str:
        return f"[{self.tag}] {self.asks} ({self.end})"

    @property
    def answer(self) -> str:
        return f"{self.opening} {self.says} {self.closing}"

    def lengthen(self, paragraphs: int) -> "Turn":
        points = [f"Point p{self.id}n{number}." for number in range(paragraphs)]
        self.says = "\n\n".join([self.says, *points, "Done."])
        return self
