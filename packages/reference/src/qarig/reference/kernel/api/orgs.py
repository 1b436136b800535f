"""Signing in, organizations, and what they own."""

import asyncio
import secrets
from typing import Annotated, Any, Literal

import asyncpg
from fastapi import APIRouter, HTTPException, Response
from pydantic import Field

from qarig.kernel_testing.kit.passwords import hash_password, verify_password
from qarig.reference.kernel.api.guards import (
    COOKIE,
    Account,
    AdminOrg,
    Body,
    CurrentKernel,
    MemberOrg,
    Name,
)
from qarig.reference.kernel.contracts import Endpoint
from qarig.reference.kernel.directory import SESSION_SECONDS, token_hash
from qarig.reference.kernel.kernel import Kernel

router = APIRouter()

_NEW_ORG = """
with org as (insert into orgs (name) values ($1) returning id)
insert into members select id, $2, 'owner' from org returning org_id
"""
_ACCEPT = """
with invitation as (delete from invitations where token_hash = $1 returning org_id, role),
account as (insert into accounts (login, display_name, password_hash)
            select $2, $3, $4 from invitation returning id)
insert into members select org_id, id, role from invitation, account returning account_id
"""


class Credentials(Body):
    login: Name
    password: Name


class Newcomer(Credentials):
    display_name: Name


class NewOrg(Body):
    name: Name


class Invitation(Body):
    role: Literal["admin", "member"]


class Provider(Body):
    base_url: Annotated[str, Field(pattern=r"^https?://[!-~]+$")]
    api_key: Annotated[str, Field(pattern=r"^[!-~]{4,}$")]


class Model(Body):
    provider: Name
    model: Name


class Webhook(Body):
    name: Name
    url: str
    description: str = ""
    approval: bool = False


class Definition(Body):
    name: Name
    instructions: str = ""
    model: Model
    tools: list[str | Webhook] = Field(default_factory=list)


class NewAgent(Body):
    definition: Definition
    visibility: Literal["private", "org"] = "private"


async def _sign_in(kernel: Kernel, response: Response, account_id: str) -> dict[str, Any]:
    token = await kernel.directory.open_session(account_id)
    response.set_cookie(COOKIE, token, max_age=SESSION_SECONDS, httponly=True, samesite="lax")
    return {"account": {"id": account_id}}


@router.post("/auth/login")
async def login(body: Credentials, response: Response, kernel: CurrentKernel) -> Any:
    query = "select id, password_hash from accounts where login = $1"
    for account_id, stored in await kernel.sql.rows(query, body.login):
        if await asyncio.to_thread(verify_password, body.password, stored):
            return await _sign_in(kernel, response, account_id)
    raise HTTPException(401, "wrong login or password")


@router.post("/orgs", status_code=201)
async def create_org(body: NewOrg, account_id: Account, kernel: CurrentKernel) -> Any:
    return {"org": {"id": await kernel.sql.value(_NEW_ORG, body.name, account_id)}}


@router.post("/orgs/{org}/invitations", status_code=201)
async def invite(body: Invitation, org_id: AdminOrg, kernel: CurrentKernel) -> Any:
    token, query = secrets.token_urlsafe(24), "insert into invitations values ($1, $2, $3)"
    await kernel.sql.rows(query, token_hash(token), org_id, body.role)
    return {"token": token}


@router.post("/invitations/{token}/accept")
async def accept(token: str, body: Newcomer, response: Response, kernel: CurrentKernel) -> Any:
    hashed = await asyncio.to_thread(hash_password, body.password)
    account = body.login, body.display_name, hashed
    try:
        account_id = await kernel.sql.value(_ACCEPT, token_hash(token), *account)
    except asyncpg.UniqueViolationError:
        raise HTTPException(409, "this login is taken") from None
    if not account_id:
        raise HTTPException(404, "no such invitation")
    return await _sign_in(kernel, response, account_id)


@router.put("/orgs/{org}/model-providers/{name}")
async def set_provider(name: Name, body: Provider, org_id: AdminOrg, kernel: CurrentKernel) -> Any:
    await kernel.directory.store_endpoint(org_id, name, Endpoint(body.base_url, body.api_key))
    return {"provider": {"name": name, "baseUrl": body.base_url}}


@router.post("/orgs/{org}/agents", status_code=201)
async def create_agent(
    body: NewAgent, org_id: MemberOrg, account_id: Account, kernel: CurrentKernel
) -> Any:
    query = """insert into agents (org_id, owner_id, definition, visibility)
               values ($1, $2, $3, $4) returning id"""
    agent = body.definition.model_dump(), body.visibility
    return {"agent": {"id": await kernel.sql.value(query, org_id, account_id, *agent)}}


@router.get("/marketplace")
async def marketplace(_: Account, kernel: CurrentKernel) -> Any:
    return {"extensions": kernel.marketplace}
