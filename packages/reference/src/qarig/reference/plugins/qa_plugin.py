"""Offers the example packages as the built-in target of `qa plugins check`."""

from typing import TYPE_CHECKING

from qarig.core.hooks import hookimpl

if TYPE_CHECKING:
    from qarig.core import Trial


@hookimpl
def qa_targets(suite: str) -> dict[str, str] | None:
    return {"reference": "qarig.reference.plugins:ROOT"} if suite == "plugins" else None


@hookimpl
def qa_trials(suite: str) -> "list[Trial] | None":
    if suite != "plugins":
        return None
    from qarig.core import Trial
    from qarig.plugin_platform import PluginsSettings

    return [Trial("examples", PluginsSettings())]
