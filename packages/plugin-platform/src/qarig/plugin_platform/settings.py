"""`[plugins]` in `qa.toml`."""

from pathlib import Path

from pydantic import Field

from qarig.core import Section


class PluginsSettings(Section):
    dir: Path | None = None
    """A package, or a folder of packages. Unset: the built-in examples."""
    config: dict[str, str | int | float | bool] = Field(default_factory=dict)
    """Config for the plugins, over that of `plugin.cases.json`."""
    allow_hosts: tuple[str, ...] = ()
    """Hosts that plugins may reach. With none here or in the policy, HTTP is scripted."""
    platform: tuple[Path, ...] = ()
    """Folders of platform code, for the gate."""
    forbid: tuple[str, ...] = ()
    """Globs of symbols that platform code must not hold."""
    public: tuple[str, ...] = ()
    """Modules of the platform that plugins may import."""
