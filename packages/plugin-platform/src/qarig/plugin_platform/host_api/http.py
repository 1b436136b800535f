"""HTTP for plugins: bounded in time and size, and to allowed hosts only, at every hop."""

import asyncio
from collections.abc import Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx
import orjson

from qarig.core.errors import suggest
from qarig.plugin_platform.host_api.host import Host
from qarig.plugin_platform.sdk import HostError

_MOST_REDIRECTS = 5
_OPTIONS = ("method", "headers", "query", "json", "form", "body", "timeoutMs")
_SYNONYMS = {"params": "query", "timeout_ms": "timeoutMs"}


def _place(url: httpx.URL) -> str:
    """Without the query and credentials, where secrets travel."""
    return f"{url.scheme}://{url.netloc.decode()}{url.path}"


def _listed(url: httpx.URL, pattern: str) -> bool:
    pattern, name = pattern.strip().lower(), url.host.rstrip(".")
    if pattern == "*" or pattern.startswith("*."):
        return name.endswith(pattern[1:])
    return pattern in (name, f"{name}:{url.port or (443 if url.scheme == 'https' else 80)}")


class Http:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._client = httpx.AsyncClient(
            transport=host.transport,
            trust_env=False,
            timeout=None,
            headers={"accept-encoding": "gzip"},
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )

    async def close(self) -> None:
        if self._host.transport is None:
            await self._client.aclose()

    async def fetch(self, url: str, options: Mapping[str, Any] | None) -> bytes:
        try:
            options = {_SYNONYMS.get(key, key): value for key, value in (options or {}).items()}
            request = self._build(url, options)
            asked = (options.get("timeoutMs") or 0) / 1000
        except (httpx.InvalidURL, AttributeError, TypeError, ValueError) as error:
            raise HostError(f"not a valid request: {error}", code="bad_arguments") from None
        seconds = min(asked, self._host.http_timeout) if asked > 0 else self._host.http_timeout
        try:
            async with asyncio.timeout(seconds):
                return await self._follow(request)
        except TimeoutError:
            message = f"{_place(request.url)} took longer than {seconds:g} s"
            raise HostError(message, code="http_timeout") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # The text of a local protocol error quotes the header that caused it.
            detail = "" if isinstance(error, httpx.LocalProtocolError) else f": {error}"
            message = f"{_place(request.url)}: {type(error).__name__}{detail}"
            raise HostError(message, code="http_failed") from None

    def _build(self, url: str, options: Mapping[str, Any]) -> httpx.Request:
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise ValueError(f"unknown option {unknown[0]!r}; {suggest(unknown[0], _OPTIONS)}")
        body, json = options.get("body"), options.get("json")
        if isinstance(body, dict | list):
            body, json = None, body
        target = httpx.URL(url)
        return self._client.build_request(
            options.get("method") or "GET",
            target.copy_merge_params(options["query"]) if options.get("query") else target,
            headers=options.get("headers"),
            content=body,
            data=options.get("form"),
            json=json,
        )

    def _require_allowed(self, url: httpx.URL) -> None:
        policy = self._host.policy
        if url.scheme not in policy.allowed_schemes or not url.host:
            allowed = " or ".join(policy.allowed_schemes)
            raise HostError(f"{_place(url)} is not an {allowed} URL", code="host_refused")
        listed = any(_listed(url, pattern) for pattern in self._host.allow_hosts)
        if not listed and not policy.allows_host(url.host):
            fix = "add it to the policy's allowed_hosts, or give --allow-host"
            message = f"the host {url.netloc.decode()} is not allowed; {fix}"
            raise HostError(message, code="host_refused")

    async def _follow(self, request: httpx.Request) -> bytes:
        for _ in range(_MOST_REDIRECTS + 1):
            self._require_allowed(request.url)
            response = await self._client.send(request, stream=True)
            try:
                if response.next_request is None:
                    return await self._body(response)
                request = response.next_request
            finally:
                await response.aclose()
        raise HostError(f"more than {_MOST_REDIRECTS} redirects", code="http_failed")

    async def _body(self, response: httpx.Response) -> bytes:
        place, status = _place(response.url), response.status_code
        if not response.is_success:
            raise HostError(f"{place} answered {status}", code="http_status", status=status)
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > self._host.largest_body:
                message = f"{place} sent more than {self._host.largest_body} bytes"
                raise HostError(message, code="too_large")
        return bytes(body)

    async def fetch_json(self, url: str, options: Mapping[str, Any] | None) -> Any:
        body = (await self.fetch(url, options)).removeprefix(b"\xef\xbb\xbf")
        try:
            return orjson.loads(body) if body.strip() else None
        except ValueError:
            message = f"{_place(httpx.URL(url))} did not answer with JSON"
            raise HostError(message, code="not_json") from None
