"""The fake's options, and the file that holds them with its rules: `qarig.rules/2`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from qarig.core import Section
from qarig.model_fake.script import RuleEntry, ScriptEntry
from qarig.model_fake.variations.catalog import find_variations


class Options(Section):
    key: str | None = None
    """The only key that is accepted. Unset, any is."""
    models: tuple[str, ...] | None = None
    """The only models that exist. Unset, `fake-1` is listed and any name is accepted."""
    allowed_tools: tuple[str, ...] | None = None
    """The only tools that the fake calls by itself. Unset, any."""
    context_window: int = Field(128_000, ge=1)
    lenient: bool = False
    """Accept what the vendor would refuse, as long as it can be understood."""
    defects: tuple[str, ...] = ()
    """Defects to plant, D01 to D41."""
    forms: tuple[str, ...] = ()
    """Unusual but legal forms to use, L01 to L19."""
    journal_size: int = Field(1000, ge=1)
    answer_tools: bool = False
    """Give text through a tool that only carries the answer, whatever `allowed_tools` says."""
    close_async_connections: bool = False
    """Keep no connection to an async Python SDK, whose pool may outlive its event loop."""

    @model_validator(mode="after")
    def _known_variations(self) -> Self:
        find_variations([*self.defects, *self.forms])
        return self


class Rules(Section):
    schema_: Literal["qarig.rules/1", "qarig.rules/2"] = Field("qarig.rules/2", alias="schema")
    recording: bool = False
    """A request that fits no rule is a failure, and gets no invented reply."""
    options: Options = Options()
    rules: tuple[RuleEntry, ...] = ()
    scripts: tuple[ScriptEntry, ...] = ()
