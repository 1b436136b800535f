"""Who may do what: sessions, memberships, and each organization's model keys."""

import base64
import hashlib
import os
import secrets
from typing import Protocol

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from qarig.reference.kernel.config import KernelConfig
from qarig.reference.kernel.contracts import Endpoint, ModelError
from qarig.reference.kernel.database import Sql

SESSION_SECONDS = 7 * 24 * 3600
_NONCE = 12


def token_hash(token: str) -> str:
    """Tokens are stored as hashes, so a copy of the database signs nobody in."""
    return hashlib.sha256(token.encode()).hexdigest()


class _Kernel(Protocol):
    config: KernelConfig
    sql: Sql


class Directory:
    def __init__(self, kernel: _Kernel) -> None:
        self.kernel, self.sql = kernel, kernel.sql
        self._cipher = AESGCM(base64.b64decode(kernel.config.master_key))

    async def open_session(self, account_id: str) -> str:
        token = secrets.token_urlsafe(32)
        query = "insert into sessions values ($1, $2, now() + $3 * interval '1 s')"
        await self.sql.rows(query, token_hash(token), account_id, SESSION_SECONDS)
        return token

    async def account_of(self, token: str) -> str | None:
        query = "select account_id from sessions where token_hash = $1 and expires_at > now()"
        account_id: str | None = await self.sql.value(query, token_hash(token))
        return account_id

    async def role(self, account_id: str, org_id: str) -> str | None:
        query = "select role from members where account_id = $1 and org_id = $2"
        role: str | None = await self.sql.value(query, account_id, org_id)
        return role

    async def may(self, account_id: str, action: str, org_id: str, conversation_id: str) -> bool:
        """A conversation is its owner's alone, whatever the action."""
        query = "select true from conversations where id = $1 and org_id = $2 and owner_id = $3"
        return bool(await self.sql.value(query, conversation_id, org_id, account_id))

    async def store_endpoint(self, org_id: str, name: str, endpoint: Endpoint) -> None:
        nonce = secrets.token_bytes(_NONCE)
        sealed = nonce + self._cipher.encrypt(nonce, endpoint.api_key.encode(), org_id.encode())
        query = """insert into model_providers values ($1, $2, $3, $4) on conflict (org_id, name)
                   do update set base_url = $3, sealed_key = $4"""
        await self.sql.rows(query, org_id, name, endpoint.base_url, sealed)

    async def endpoint(self, org_id: str, name: str) -> Endpoint:
        """The organization's provider of that name, or else the environment's."""
        query = "select base_url, sealed_key from model_providers where org_id = $1 and name = $2"
        for base_url, sealed in await self.sql.rows(query, org_id, name):
            key = self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], org_id.encode())
            return Endpoint(base_url, key.decode())
        if base_url := os.environ.get("OPENAI_BASE_URL"):
            return Endpoint(base_url, os.environ.get("OPENAI_API_KEY") or "no-key-is-set")
        raise ModelError(f"the organization has no model provider {name!r}")
