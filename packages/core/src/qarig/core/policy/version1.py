"""The keys of the policy's first version that name a package. Others use `extensions`."""

from typing import Any

from pydantic import Field, model_validator

from qarig.core.documents.sections import Section, normalize_key

# Policies written for the tutor app keep these at the top level.
_LOOP_KEYS = frozenset(
    map(
        normalize_key,
        (
            "allowedDiagnosticStatuses",
            "diagnosticTransitionTimeoutMs",
            "expectedUnavailableCodes",
            "fixtureScenarios",
            "maxDiagnosticAnswers",
            "maxRepairIterations",
            "maxTechnicalUnavailableRetries",
            "scenarioCoverage",
        ),
    )
)


class NamedSections(Section):
    conformance: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa conformance`."""
    fake: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa fake`."""
    kernel: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa kernel`."""
    loop: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa loop`."""
    offload: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa offload`."""
    plugins: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa plugins`."""
    wire: dict[str, Any] = Field(default_factory=dict)
    """The section of `qa wire`."""

    @model_validator(mode="before")
    @classmethod
    def _gather_loop_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("loop", {}), dict):
            return data
        flat = {key: value for key, value in data.items() if normalize_key(key) in _LOOP_KEYS}
        rest = {key: value for key, value in data.items() if key not in flat}
        return rest | {"loop": flat | data.get("loop", {})} if flat else data
