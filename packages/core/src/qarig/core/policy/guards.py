"""Keeps a run on the hosts and in the folders where it belongs."""

import re
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from qarig.core.errors import GuardError
from qarig.core.policy.model import Policy, is_loopback


def _split(url: str) -> SplitResult:
    # Browsers and Python disagree on what the host is after a backslash or a control character.
    if re.search(r"[\x00-\x20\x7f\\]", url):
        raise GuardError(f"{url!r} holds a space, a backslash or a control character")
    try:
        parts = urlsplit(url)
        valid = parts.hostname and parts.scheme in ("http", "https") and parts.port != 0
    except ValueError as error:
        raise GuardError(f"{url!r} is not a valid URL: {error}") from None
    if not valid:
        raise GuardError(f"{url!r} is not an http or https URL, such as http://127.0.0.1:8000")
    if "@" in parts.netloc:
        raise GuardError("the URL holds credentials; pass them through the environment instead")
    return parts


def check_model_url(url: str) -> str:
    """A model may be on any host. Returns the URL without surrounding space."""
    return _split(url.strip()).geturl()


def check_app_url(url: str, policy: Policy | None = None) -> str:
    """Return the URL if the policy lets a run drive an app there."""
    policy, url = policy or Policy(), url.strip()
    parts = _split(url)
    host = parts.hostname or ""
    if parts.scheme not in policy.allowed_schemes:
        raise GuardError(f"the policy does not allow {parts.scheme}; add it to allowed_schemes")
    if not policy.allows_host(host):
        raise GuardError(f"the policy does not allow the host {host}; add it to allowed_hosts")
    if is_loopback(host) and parts.port is None:
        raise GuardError(f"{url} needs an explicit port, so that no other local server is hit")
    if "?" in url or "#" in url:
        raise GuardError("an app URL takes no query or fragment; open such a page in a journey")
    return url


def path_inside(root: Path, path: Path | str) -> Path:
    """Resolve `path` against `root`, links included, and refuse it if it ends up outside."""
    try:
        base = root.resolve()
        resolved = (base / path).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise GuardError(f"{str(path)!r} is not a usable path: {error}") from None
    if not resolved.is_relative_to(base):
        raise GuardError(f"{path} leads outside {root}")
    return resolved
