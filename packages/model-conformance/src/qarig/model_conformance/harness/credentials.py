"""The key, the extra headers and the certificates of a run. Secrets go to its sanitizer."""

import os
import re
import ssl
from urllib.parse import urlsplit

import httpx

from qarig.core import Run, UsageError
from qarig.model_conformance.settings import ConformanceSettings

_VENDOR_KEYS = {
    "api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
}
_SHORTEST_SECRET = 4
"""The sanitizer refuses a shorter one, which would blank out ordinary text."""


def find_key(settings: ConformanceSettings, url: str, run: Run) -> str | None:
    if settings.key_env and not os.environ.get(settings.key_env):
        raise UsageError(f"the variable {settings.key_env}, which should hold the key, is not set")
    names = (settings.key_env, "QA_API_KEY", _VENDOR_KEYS.get(urlsplit(url).hostname or ""))
    key = next((os.environ[name].strip() for name in names if name and os.environ.get(name)), None)
    if key and not re.fullmatch(r"[!-~]+", key):
        raise UsageError("the key holds a space or a character that a header cannot carry")
    if key and len(key) >= _SHORTEST_SECRET:
        run.sanitizer.register(key)
    return key


def extra_headers(settings: ConformanceSettings, run: Run) -> dict[str, str]:
    def secret(match: re.Match[str]) -> str:
        if not (value := os.environ.get(name := match[1] or match[2], "").strip()):
            raise UsageError(f"a header names the variable {name}, which is not set")
        if len(value) >= _SHORTEST_SECRET:
            run.sanitizer.register(value)
        return value

    headers = {}
    for name, template in settings.headers.items():
        headers[name.lower()] = value = re.sub(r"\$(\w+)|\$\{(\w+)\}", secret, template.strip())
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:[ -~]*", f"{name}:{value}", re.ASCII):
            raise UsageError(f"the header {name!r} holds a character that HTTP does not allow")
    return headers


def tls_context(settings: ConformanceSettings, url: str) -> ssl.SSLContext:
    if not url.startswith("https") and not settings.ca_bundle:
        # Loading the system's certificates takes longer than a whole scenario.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if settings.ca_bundle:
            return ssl.create_default_context(cafile=settings.ca_bundle)
        return httpx.create_ssl_context()
    except OSError as error:
        raise UsageError(f"cannot use the CA bundle {settings.ca_bundle}: {error}") from None
