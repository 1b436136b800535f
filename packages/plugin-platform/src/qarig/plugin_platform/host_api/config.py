"""A plugin's config: the host's values, as migrations have changed them, or the schema's defaults.

The host's config is not ours to write. So a migration's changes are kept in the storage, and are
rolled back with it. Each holds until the host's own value for that key changes.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qarig.core.errors import CannotRunError
from qarig.plugin_platform.packages.manifest import Manifest

MIGRATED_CONFIG = ".qarig-config.json"
_SCHEMA = "qarig.plugin-config/1"


def _typed(value: Any, schema: Any) -> Any:
    """A variable is always text, even where the schema asks for a number."""
    kinds = schema.get("type", "string") if isinstance(schema, dict) else "string"
    if isinstance(value, str) and "string" not in kinds:
        try:
            return json.loads(value)
        except ValueError:
            return value
    return value


class PluginConfig:
    def __init__(self, given: Mapping[str, Any], storage: Path) -> None:
        self._given, self._file = given, storage / MIGRATED_CONFIG
        self._changes: dict[str, dict[str, Any]] = {}
        if self._file.exists():
            try:
                stored = json.loads(self._file.read_bytes())
                if stored["schema"] != _SCHEMA:
                    raise ValueError(f"it is not {_SCHEMA}; upgrade qarig")
                self._changes = stored["changes"]
            except (ValueError, LookupError, TypeError) as error:
                raise CannotRunError(f"cannot read {self._file}: {error}") from None

    def value(self, key: str, manifest: Manifest) -> Any:
        schema = manifest.config_properties.get(key)
        if (value := self._set_value(key, manifest)) is None and isinstance(schema, dict):
            return schema.get("default")
        return value

    def to_migrate(self, old: Manifest, new: Manifest) -> dict[str, Any]:
        """What is set for either version, as the old one reads it, and without defaults."""
        values = {
            key: self._set_value(key, each) for each in (new, old) for key in each.config_keys
        }
        return {key: value for key, value in values.items() if value is not None}

    def keep(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        if changed := [key for key in {**before, **after} if before.get(key) != after.get(key)]:
            self._changes |= {k: {"value": after.get(k), "over": self._mark(k)} for k in changed}
            text = json.dumps({"schema": _SCHEMA, "changes": self._changes})
            self._file.touch(mode=0o600)
            self._file.write_text(text)

    def _set_value(self, key: str, manifest: Manifest) -> Any:
        change = self._changes.get(key)
        value = (
            change["value"]
            if change and change["over"] == self._mark(key)
            else self._given.get(key)
        )
        return _typed(value, manifest.config_properties.get(key))

    def _mark(self, key: str) -> str:
        text = json.dumps(self._given.get(key), sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()
