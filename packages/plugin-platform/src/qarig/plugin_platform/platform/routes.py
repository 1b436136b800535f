"""Which plugin serves a name."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from qarig.core.errors import suggest
from qarig.plugin_platform.errors import RouteError
from qarig.plugin_platform.packages.manifest import Manifest


class Operation(NamedTuple):
    key: str
    plugin: str
    name: str | None
    description: str | None
    aliases: tuple[str, ...]
    input_schema: dict[str, Any]
    """Any object, where the manifest gives no schema."""
    output_schema: dict[str, Any] | None
    timeout_ms: int


class Routes:
    """Over disabled plugins too, so that a call to one is told why it is not served."""

    def __init__(self, manifests: Iterable[Manifest]) -> None:
        self.operations: dict[str, Operation] = {}
        self.tasks: dict[str, str] = {}
        self.subscribers: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self._aliases: dict[str, list[Operation]] = defaultdict(list)
        self._plugins: dict[str, str] = {}
        for manifest in sorted(manifests, key=lambda manifest: manifest.key):
            self._add(manifest)

    def _add(self, manifest: Manifest) -> None:
        key = manifest.key
        self._plugins = dict.fromkeys(manifest.legacy_aliases, key) | self._plugins | {key: key}
        for spec in manifest.operations:
            operation = self.operations[spec.key] = Operation(
                spec.key,
                key,
                spec.name,
                spec.description,
                spec.aliases,
                spec.input_schema or {"type": "object"},
                spec.output_schema,
                spec.timeout_ms,
            )
            for alias in {alias.casefold() for alias in spec.aliases}:
                self._aliases[alias].append(operation)
        self.tasks |= {spec.key: key for spec in manifest.tasks}
        for event in manifest.events:
            self.subscribers[event.event_name].append((key, event.key))

    def require_free(self, manifest: Manifest) -> None:
        """Raises if another plugin has one of the manifest's keys."""
        keys = [spec.key for spec in manifest.operations]
        owners = [(key, self.operations[key].plugin) for key in keys if key in self.operations]
        owners += [
            (task.key, self.tasks[task.key]) for task in manifest.tasks if task.key in self.tasks
        ]
        for key, owner in sorted(owners):
            if owner != manifest.key:
                raise RouteError(f"plugin {manifest.key}: the key {key!r} belongs to {owner}")

    def plugin(self, name: str) -> str:
        """The key behind a key or a legacy alias."""
        if name not in self._plugins:
            raise RouteError(f"no plugin {name!r} is installed; {suggest(name, self._plugins)}")
        return self._plugins[name]

    def operation(self, name: str, plugin: str | None) -> Operation:
        owner = plugin and self.plugin(plugin)
        if (exact := self.operations.get(name)) and owner in (None, exact.plugin):
            return exact
        aliased = self._aliases.get(name.strip().casefold(), ())
        found = [operation for operation in aliased if owner in (None, operation.plugin)]
        if len(found) > 1:
            keys = " and ".join(operation.key for operation in found)
            raise RouteError(f"the alias {name!r} stands for {keys}; use a key")
        if not found:
            known = [o.key for o in self.operations.values() if owner in (None, o.plugin)]
            raise RouteError(f"there is no operation {name!r}; {suggest(name, known)}")
        return found[0]

    def task_owner(self, key: str) -> str:
        if key not in self.tasks:
            raise RouteError(f"there is no task {key!r}; {suggest(key, self.tasks)}")
        return self.tasks[key]
