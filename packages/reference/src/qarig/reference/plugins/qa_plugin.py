"""Offers the example packages as the built-in target of `qa plugins check`."""

from typing import TYPE_CHECKING

from qarig.core.hooks import hookimpl

if TYPE_CHECKING:
    from qarig.core import SelfTestCase


@hookimpl
def qa_targets(suite: str) -> dict[str, str] | None:
    return {"reference": "qarig.reference.plugins:ROOT"} if suite == "plugins" else None


@hookimpl
def qa_selftest_cases(suite: str) -> "list[SelfTestCase] | None":
    if suite != "plugins":
        return None
    from qarig.core import SelfTestCase
    from qarig.plugin_platform import PluginsSettings

    return [SelfTestCase("examples", PluginsSettings())]
