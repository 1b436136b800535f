"""What a host app supplies to its plugins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

from qarig.core.policy.model import Policy
from qarig.plugin_platform import hooks
from qarig.plugin_platform.clock import Clock

if TYPE_CHECKING:
    import httpx


class HostCall(NamedTuple):
    """One host call that has ended."""

    plugin: str
    handler: str
    """The key of the operation, event or task, or a step such as `activate`."""
    method: str
    args: tuple[Any, ...]
    error: str | None
    """The code of its `HostError`."""
    message: str | None


@dataclass(kw_only=True)
class Host:
    """What the program around a plugin offers it: config, HTTP, files and its own methods."""

    config: Mapping[str, Any] = field(default_factory=dict)
    """Asked only for declared keys, each time a plugin reads one. `os.environ` will do."""
    dictionaries: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    """Items with `label` and `value`. An item's `children` may name another dictionary."""
    policy: Policy = field(default_factory=Policy)
    """Its hosts and schemes bound HTTP. The default allows loopback alone."""
    allow_hosts: Sequence[str] = ()
    """Beside the policy's: `name`, `name:port`, `*.domain` or `*`."""
    http_timeout: float = 30.0
    """Seconds for one request, with its redirects and body."""
    largest_body: int = 64 << 20
    transport: "httpx.AsyncBaseTransport | None" = None
    """Carries HTTP in place of the network. The host app closes it."""
    clock: Clock = field(default_factory=Clock)
    extensions: Sequence[object] = ()
    """Modules or objects that implement the hook `plugin_host_methods`."""
    on_call: Callable[[HostCall], None] | None = None
    allow_installs: bool = False
    """Whether uv may install a plugin's `dependencies`. If not, such a plugin does not start."""

    def added_methods(self) -> dict[str, hooks.HostMethod]:
        registry = pluggy.PluginManager(hooks.PROJECT)
        registry.add_hookspecs(hooks)
        for extension in self.extensions:
            registry.register(extension)
        registry.check_pending()
        offers = reversed(registry.hook.plugin_host_methods())
        return {name: method for offer in offers for name, method in offer.items()}
