"""FF Logs' v2 GraphQL API, behind an OAuth client-credentials token."""

import base64
from datetime import datetime, timedelta
from typing import Any

from qarig.plugin_platform.sdk import HostError, Options

SITE = "https://www.fflogs.com"
MARGIN = timedelta(seconds=60)


class Client:
    def __init__(self, options: Options) -> None:
        self._host, self._now = options.host, options.now
        self._config = config = options.runtime.config_snapshot
        base = config.get("FFLOGS_BASE_URL", SITE).rstrip("/")
        self.site = config.get("FFLOGS_WEB_BASE_URL", base).rstrip("/")
        self._token_url = config.get("FFLOGS_TOKEN_URL", f"{base}/oauth/token")
        self._graphql_url = config.get("FFLOGS_GRAPHQL_URL", f"{base}/api/v2/client")
        self._timeout_ms = int(config.get("FFLOGS_REQUEST_TIMEOUT_MS", 10_000))
        self._token: tuple[str, datetime] | None = None

    async def query(self, text: str, variables: dict[str, Any]) -> dict[str, Any]:
        body = {"query": text, "variables": variables}
        try:
            answer = await self._post(self._graphql_url, await self._bearer(), json=body)
        except HostError as error:
            if error.status != 401 or self._token is None:
                raise
            # A token can be revoked before it expires.
            self._token = None
            answer = await self._post(self._graphql_url, await self._bearer(), json=body)
        if errors := (answer or {}).get("errors"):
            raise RuntimeError(f"FF Logs: {'; '.join(error['message'] for error in errors)}")
        if not answer or not answer.get("data"):
            raise RuntimeError("FF Logs gave an empty answer")
        return dict(answer["data"])

    async def _bearer(self) -> str:
        if self._token is None or self._now() >= self._token[1]:
            pair = [self._config.get("FFLOGS_CLIENT_ID"), self._config.get("FFLOGS_CLIENT_SECRET")]
            if not all(pair):
                raise ValueError("set FFLOGS_CLIENT_ID and FFLOGS_CLIENT_SECRET")
            basic = base64.b64encode(f"{pair[0]}:{pair[1]}".encode()).decode()
            form, asked = {"grant_type": "client_credentials"}, self._now()
            grant = await self._post(self._token_url, f"Basic {basic}", form=form)
            if not grant or "access_token" not in grant:
                raise RuntimeError("FF Logs gave no token")
            lifetime = timedelta(seconds=grant.get("expires_in", 0))
            self._token = grant["access_token"], asked + lifetime - MARGIN
        return f"Bearer {self._token[0]}"

    async def _post(self, url: str, authorization: str, **body: object) -> Any:
        headers = {"Authorization": authorization}
        options = {"method": "POST", "headers": headers, "timeoutMs": self._timeout_ms, **body}
        return await self._host.request_json(url, options)
