"""Extensions that the config names, and the list that a marketplace offers."""

import logging
import sys
from typing import Any

import httpx

from qarig.core import UsageError, path_inside
from qarig.core.references import load
from qarig.kernel_testing.kit.client import exchange
from qarig.reference.kernel.config import KernelConfig, Marketplace

logger = logging.getLogger(__name__)


def configured_services(config: KernelConfig) -> list[Any]:
    services, granted = [], config.extension_permissions
    for extension in config.extensions:
        wanted = set(extension.permissions) - set(granted.approved)
        if wanted and not granted.auto_approve:
            raise UsageError(
                f"the extension {extension.use} asks for {', '.join(sorted(wanted))}; "
                "list them in extension_permissions.approved, or set auto_approve"
            )
        file, _, attribute = extension.use.rpartition(":")
        if file.endswith(".py"):
            file = str(path_inside(config.resolve_from, file))
        elif str(config.resolve_from) not in sys.path:
            sys.path.append(str(config.resolve_from))
        services.append(load(f"{file}:{attribute}"))
    return services


async def offered_extensions(marketplace: Marketplace) -> list[Any]:
    """A marketplace that is down does not keep the kernel from starting."""
    if not marketplace.enabled:
        return []
    try:
        async with exchange("GET", marketplace.url, timeout=10) as response:
            await response.raise_for_status().aread()
        return list(response.json()["extensions"])
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        logger.warning("the marketplace gave no list of extensions: %r", error)
        return []
