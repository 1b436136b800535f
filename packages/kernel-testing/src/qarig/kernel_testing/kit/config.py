"""A kernel's config for tests, and the guard that keeps it off the real marketplace."""

import base64
import copy
from collections.abc import Mapping
from typing import Any

from qarig.core import GuardError
from qarig.kernel_testing.stores.connections import HasUrl

TEST_MASTER_KEY = base64.b64encode(b"qarig test master key, 32 bytes.").decode()
OFFICIAL_MARKETPLACE_URL = "https://marketplace.qarig.invalid/extensions.json"

_MERGED_IN_DEPTH = ("runtime", "marketplaces")


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return copy.deepcopy(override) if isinstance(override, Mapping) else override
    return {**base, **{key: _merged(base.get(key), value) for key, value in override.items()}}


def kernel_config(
    database: str | HasUrl, *, redis_url: str | None = None, **overrides: Any
) -> dict[str, Any]:
    """A config on the given stores, with short leases and no marketplace.

    An override replaces its whole key, except that `runtime` and `marketplaces` merge in depth.
    """
    config: dict[str, Any] = {
        "db": {"url": database if isinstance(database, str) else database.url, "pool_max": 5},
        **({"redis": {"url": redis_url}} if redis_url else {}),
        "master_key": TEST_MASTER_KEY,
        "http": {"port": 0},
        "extension_permissions": {"auto_approve": True},
        "runtime": {"job_lock_ms": 2000, "stalled_interval_ms": 1000},
        "marketplaces": {"official": {"enabled": False}},
    }
    for key, value in overrides.items():
        config[key] = _merged(config[key], value) if key in _MERGED_IN_DEPTH else value
    return config


def refuse_real_marketplace(config: Mapping[str, Any], default_url: str) -> None:
    """A kernel enables the official marketplace unless told otherwise, so silence counts too."""
    official = (config.get("marketplaces") or {}).get("official") or {}
    url = str(official.get("url") or default_url).strip().rstrip("/").lower()
    if official.get("enabled") is not False and url == default_url.rstrip("/").lower():
        raise GuardError(
            f"this config would fetch the official marketplace at {default_url}. Build it with "
            "kernel_config(), set marketplaces.official.enabled to False, point "
            "marketplaces.official.url at a local server, or pass allow_marketplace=True"
        )
