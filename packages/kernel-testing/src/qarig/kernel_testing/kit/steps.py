"""The steps of the reference protocol that go through its HTTP API."""

from collections.abc import Mapping, Sequence
from typing import Any

from qarig.kernel_testing.kit.client import KernelClient, StepError
from qarig.kernel_testing.kit.passwords import TEST_PASSWORD


async def _step(
    name: str, client: KernelClient, path: str, body: object, status: int, field: str = ""
) -> Any:
    response = await client.post(path, json=body)
    if response.status_code != status:
        raise StepError(name, response, expected=str(status))
    try:
        value = response.json() if field else None
        for key in filter(None, field.split(".")):
            value = value[key]  # type: ignore[index]
    except (ValueError, LookupError, TypeError):
        raise StepError(name, response, expected=f"{field} in its body") from None
    return value


async def login(client: KernelClient, name: str, *, password: str = TEST_PASSWORD) -> None:
    """Sign in; the client keeps the cookie."""
    await _step("login", client, "auth/login", {"login": name, "password": password}, 200)


async def create_org(client: KernelClient, *, name: str = "Test org") -> str:
    """Returns the id of a new organization that the client's user owns."""
    return str(await _step("create_org", client, "orgs", {"name": name}, 201, "org.id"))


async def join_org(
    owner: KernelClient,
    org: str,
    newcomer: KernelClient,
    name: str,
    *,
    role: str = "member",
    password: str = TEST_PASSWORD,
    display_name: str | None = None,
) -> str:
    """Invite a new account and accept as `newcomer`, which is then signed in. Returns its id."""
    path = f"orgs/{org}/invitations"
    token = await _step("join_org (invite)", owner, path, {"role": role}, 201, "token")
    body = {"login": name, "password": password, "displayName": display_name or name}
    path = f"invitations/{token}/accept"
    return str(await _step("join_org (accept)", newcomer, path, body, 200, "account.id"))


async def create_agent(
    client: KernelClient,
    org: str,
    *,
    name: str = "Test agent",
    instructions: str = "Answer briefly.",
    provider: str = "openai",
    model: str = "fake-model",
    tools: Sequence[str | Mapping[str, Any]] = (),
    visibility: str = "org",
) -> str:
    """Returns the id of a new agent."""
    definition = {
        "name": name,
        "instructions": instructions,
        "model": {"provider": provider, "model": model},
        "tools": list(tools),
    }
    body = {"definition": definition, "visibility": visibility}
    return str(await _step("create_agent", client, f"orgs/{org}/agents", body, 201, "agent.id"))


async def create_conversation(client: KernelClient, org: str, agent: str) -> str:
    """Returns the id of a new conversation with the agent."""
    path, body = f"orgs/{org}/conversations", {"agentId": agent}
    return str(await _step("create_conversation", client, path, body, 201, "conversation.id"))


async def post_message(client: KernelClient, org: str, conversation: str, text: str) -> int:
    """Returns the `seq` of the accepted message."""
    path = f"orgs/{org}/conversations/{conversation}/messages"
    return int(await _step("post_message", client, path, {"text": text}, 202, "event.seq"))
