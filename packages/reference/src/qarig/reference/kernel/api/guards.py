"""What a route may depend on: the kernel, the signed-in account, and its rights."""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from qarig.reference.kernel.kernel import Kernel

COOKIE = "kernel_session"

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00]*$")]


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


async def _kernel(request: Request) -> Kernel:
    kernel: Kernel = request.app.state.kernel
    return kernel


CurrentKernel = Annotated[Kernel, Depends(_kernel)]


async def require_csrf(request: Request, kernel: CurrentKernel) -> None:
    """Another site's form can send our cookie, but no header of its own."""
    header = kernel.config.http.csrf_header
    if request.method not in ("GET", "HEAD", "OPTIONS") and request.headers.get(header) != "1":
        raise HTTPException(403, f"a write needs the header {header}: 1")


async def signed_in(request: Request, kernel: CurrentKernel) -> str:
    if account_id := await kernel.directory.account_of(request.cookies.get(COOKIE, "")):
        return account_id
    raise HTTPException(401, "sign in first")


Account = Annotated[str, Depends(signed_in)]


async def _role(org: UUID, account_id: Account, kernel: CurrentKernel) -> str:
    if role := await kernel.directory.role(account_id, str(org)):
        return role
    raise HTTPException(404, "no such organization")


async def _as_member(org: UUID, _: Annotated[str, Depends(_role)]) -> str:
    return str(org)


async def _as_admin(org: UUID, role: Annotated[str, Depends(_role)]) -> str:
    if role == "member":
        raise HTTPException(403, "only an owner or an admin may do this")
    return str(org)


async def own_conversation(
    org: UUID, conversation: UUID, request: Request, account_id: Account, kernel: CurrentKernel
) -> str:
    action = request.url.path.rpartition("/")[2]
    if not await kernel.directory.may(account_id, action, str(org), str(conversation)):
        raise HTTPException(404, "no such conversation")
    return str(conversation)


MemberOrg = Annotated[str, Depends(_as_member)]
AdminOrg = Annotated[str, Depends(_as_admin)]
CurrentConversation = Annotated[str, Depends(own_conversation)]
"""The id of the caller's own conversation, in a route with `{org}` and `{conversation}`."""
