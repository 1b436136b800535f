"""The fake's options, and the file that holds them with its rules: `qarig.rules/1`."""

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
    """Defects to plant, D01 to D40."""
    forms: tuple[str, ...] = ()
    """Unusual but legal forms to use, L01 to L17."""
    journal_size: int = Field(1000, ge=1)

    @model_validator(mode="after")
    def _known_variations(self) -> Self:
        find_variations([*self.defects, *self.forms])
        return self


class Rules(Section):
    schema_: Literal["qarig.rules/1"] = Field("qarig.rules/1", alias="schema")
    options: Options = Options()
    rules: tuple[RuleEntry, ...] = ()
    scripts: tuple[ScriptEntry, ...] = ()
