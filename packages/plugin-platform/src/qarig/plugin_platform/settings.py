"""`[plugins]` in `qa.toml`."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from qarig.core import Flag, Section


class PluginsSettings(Section):
    """The packages to check, and the platform whose import boundaries they must keep."""

    dir: Annotated[Path | None, Flag("[DIR]", "A package, or a folder of them.", argument=True)] = (
        None
    )
    """A package, or a folder of packages. Unset: the built-in examples."""
    config: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Config for the plugins, over that of `plugin.cases.json`."""
    allow_hosts: Annotated[
        tuple[str, ...], Flag("HOST", "Let plugins reach it.", name="allow-host")
    ] = ()
    """Hosts that plugins may reach. With none here or in the policy, HTTP is scripted."""
    timeout: float = Field(60.0, gt=0)
    """Seconds that the suite waits for one call, where the manifest allows it more."""
    platform: Annotated[tuple[Path, ...], Flag("DIR", "The platform's own code.")] = ()
    """Folders of platform code, for the gate."""
    forbid: Annotated[tuple[str, ...], Flag("GLOB", "A symbol that it must not hold.")] = ()
    """Globs of symbols that platform code must not hold."""
    public: Annotated[tuple[str, ...], Flag("MODULE", "One that plugins may import.")] = ()
    """Modules of the platform that plugins may import."""
    allow_installs: Annotated[bool, Flag(None, "Let uv install the plugins' dependencies.")] = False
    upgrade_from: Annotated[Path | None, Flag("DIR", "Earlier versions, to upgrade from.")] = None
