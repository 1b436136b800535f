"""Import boundaries between the platform and its plugins, and between plugins."""

from qarig.core import Checks, Skip
from qarig.plugin_platform.harness.harness import PluginsHarness
from qarig.plugin_platform.static.gate import Kind

checks = Checks[PluginsHarness]()


def _gate(harness: PluginsHarness, *kinds: Kind, platform: bool = True) -> None:
    if platform and not harness.settings.platform:
        raise Skip("name your platform's code with --platform")
    harness.require_none([breach for breach in harness.breaches if breach.kind in kinds])


@checks.must("gate.readable")
async def readable(harness: PluginsHarness) -> None:
    """A file that does not parse cannot be imported, and hides its breaches."""
    _gate(harness, "unreadable", platform=False)


@checks.must("gate.plugin-internals")
async def plugin_internals(harness: PluginsHarness) -> None:
    """A plugin that imports the platform's internals breaks when they change."""
    _gate(harness, "imports-internals", platform=False)


@checks.must("gate.plugin-siblings")
async def plugin_siblings(harness: PluginsHarness) -> None:
    """A plugin that imports another breaks when that one is upgraded or removed."""
    if len(harness.packages) == 1:
        raise Skip("there is one package; check the folder that holds them all")
    _gate(harness, "imports-sibling", platform=False)


@checks.must("gate.platform-imports")
async def platform_imports(harness: PluginsHarness) -> None:
    """A platform that imports a plugin runs its code outside any worker."""
    _gate(harness, "imports-plugin")


@checks.must("gate.platform-names")
async def platform_names(harness: PluginsHarness) -> None:
    """A platform that names a plugin must be edited whenever that plugin is."""
    _gate(harness, "names-plugin")


@checks.must("gate.platform-branches")
async def platform_branches(harness: PluginsHarness) -> None:
    """A platform that branches on a plugin's key treats it as no other plugin can be."""
    _gate(harness, "branches-on-plugin")


@checks.must("gate.platform-symbols")
async def platform_symbols(harness: PluginsHarness) -> None:
    """A forbidden symbol brings a plugin's business back into the platform."""
    if not harness.settings.forbid:
        raise Skip("name the symbols with --forbid")
    _gate(harness, "forbidden-symbol")
