"""`[loop]` in `qa.toml`, and the loop's section of a policy."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from qarig.core import AppSettings, Flag, Section

QuestionKind = Literal["concept", "debugging", "instruction", "markup", "long"]


class ChatSettings(Section):
    """Where the parts of the chat are, as CSS selectors. What is left out is found by looking."""

    input: str | None = None
    """The box that takes a message."""
    send: str | None = None
    """The button that sends it."""
    send_with: Literal["enter", "button"] | None = None
    """Unset, Enter is tried first, then the button."""
    reply: str | None = None
    """One reply of the assistant."""
    error: str | None = None
    """A notice that something went wrong."""
    busy: str | None = None
    """Something that shows only while the app is answering."""
    stop: str | None = None
    """The button that stops a reply."""
    new_chat: str | None = None
    """The button that starts a new conversation."""
    chats: str | None = None
    """One entry in the list of conversations."""
    regenerate: str | None = None
    """The button that asks for a reply again."""
    edit: str | None = None
    """The button that edits a message."""

    def over(self, other: "ChatSettings") -> "ChatSettings":
        """These settings, with `other` filling the gaps."""
        return other.model_copy(update=self.model_dump(exclude_none=True))


class LoopSettings(AppSettings):
    """With neither `url` nor `start`, the built-in tutor is the app."""

    url: Annotated[str | None, Flag(None, "A running chat app.", argument=True)] = None
    start: Annotated[str | None, Flag("CMD", "Start the app, with the fake model.")] = None
    """A shell command. It may hold `{port}`, and gets `PORT` and the fake model's variables."""
    path: str = "/"
    """The chat's page in an app that `start` starts."""
    page_from: str | None = None
    """The name of the process in `processes` that serves the page, if the app does not."""
    journey: Annotated[
        str | None, Flag("NAME|FILE", "explore, tutor, monkey, a file, or mod:function.")
    ] = None
    probe_only: Annotated[bool, Flag(None, "Leave out the conversation.")] = False
    questions: tuple[QuestionKind, ...] = ("concept", "debugging", "instruction", "markup", "long")
    """The kinds of message that `explore` sends."""
    question_budget: float = Field(70.0, gt=0)
    """Accepted and not read: no question is left out for time."""
    uses_model: bool = True
    """Set it to false for a started app that answers without a model, such as an echo bot."""
    chat: ChatSettings = Field(default_factory=ChatSettings)
    """Selectors, for a chat that is not found by looking."""
    browser_state: Annotated[Path | None, Flag("FILE", "Saved cookies and storage.")] = None
    """Cookies and storage to start with, as saved by a `save_state` step or by Playwright."""
    indexed_db: bool = False
    """A state that a journey leaves also holds IndexedDB, whose values must then be plain data."""
    data: dict[str, str] = Field(default_factory=dict)
    """More variables for a started app, each a path inside its fresh data folder."""
    step_timeout: float = Field(30.0, gt=0)
    """Seconds for a page to load or a step's target to appear. Above 30, short waits grow too."""
    sequences: int = Field(5, ge=1, le=1000)
    """How many random sequences the `monkey` journey plays."""
    sequence_length: int = Field(10, ge=1, le=200)
    """How many actions each of them has."""
    matrix: Annotated[bool, Flag(None, "Pairwise scenarios with faults.")] = False
    scenario: Annotated[str | None, Flag("AXIS=VALUE,...", "One scenario of the matrix.")] = None
    """One scenario of the matrix, such as `model=empty,viewport=phone`."""
    cycles: int = Field(2, ge=1, le=20)
    """How often the matrix is run. It is complete after two clean cycles."""
    jobs: int = Field(3, ge=1, le=32)
    """Browser contexts side by side. In the matrix, each has a started app of its own."""
    reply_timeout: Annotated[float, Flag("SECONDS", "The limit of one reply.")] = Field(30.0, gt=0)
    """Seconds from sending a message to the end of its reply."""
    headed: Annotated[bool, Flag(None, "Show the browser.")] = False
    trace: Annotated[bool, Flag(None, "Save an unsanitized Playwright trace.")] = False
    """Save a Playwright trace. It is not sanitized: it holds typed passwords and cookies."""
    issue_class: Annotated[
        str | None, Flag("NAME", "Refuse once the ledger has too many attempts at this.")
    ] = None

    @property
    def uses_matrix(self) -> bool:
        return self.matrix or self.scenario is not None

    @model_validator(mode="after")
    def _one_app(self) -> Self:
        if any(given is not None and not given.strip() for given in (self.url, self.start)):
            raise ValueError("the URL or the start command is empty")
        if self.page_from and self.page_from not in [process.name for process in self.processes]:
            raise ValueError(f"page_from names no process in processes: {self.page_from!r}")
        return self


def _origin(text: str) -> str:
    parts = urlsplit(text.strip())
    plain = parts.hostname and parts.port != 0 and not parts.username and parts.path in ("", "/")
    if not plain or parts.scheme not in ("http", "https") or set(text) & set("*,;?#"):
        raise ValueError(f"{text!r} is not an origin, such as https://cdn.example.test")
    return text.strip()


class LoopPolicy(Section):
    """The `loop` section of a policy."""

    allowed_origins: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    """What the browser may reach beside the app."""
    allowed_console_errors: tuple[str, ...] = ()
    """A console error that holds one of these texts is not a finding."""
    allowed_diagnostic_statuses: tuple[str, ...] = (
        "active",
        "in_progress",
        "completed",
        "technical_unavailable",
    )
    max_diagnostic_answers: int = Field(56, ge=1, le=56)
    max_technical_unavailable_retries: int = Field(3, ge=1, le=5)
    max_repair_iterations: int = Field(3, ge=1)
    diagnostic_transition_timeout_ms: int = Field(30_000, gt=0)
    expected_unavailable_codes: tuple[str, ...] = (
        "DIAGNOSTIC_REQUIRED",
        "EXERCISE_CONTENT_UNAVAILABLE",
        "PROJECT_CONTENT_UNAVAILABLE",
    )
    """The codes with which the tutor may refuse an exercise or a project."""
    scenario_coverage: dict[str, Any] = Field(default_factory=dict)
    """Only its names are read: each gets the status that was observed."""
    fixture_scenarios: tuple[Any, ...] = ()
    """Accepted and not read: the matrix reaches these states through the app's API."""
