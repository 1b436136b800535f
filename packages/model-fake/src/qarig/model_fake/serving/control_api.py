"""The control routes under `/_qa`, for tests in any language."""

import dataclasses
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from qarig.core import Section, WaitTimeoutError, wait_for
from qarig.core.documents.reading import dotted, problems
from qarig.model_fake.datamodel import ApiError
from qarig.model_fake.gates import POLL
from qarig.model_fake.journal import Exchange
from qarig.model_fake.options import Options, Rules
from qarig.model_fake.script import Match
from qarig.model_fake.serving.connection import Connection, parse_json
from qarig.model_fake.state import Sessions, State

S = TypeVar("S", bound=Section)
PREFIX = "/_qa"
SESSIONS = f"{PREFIX}/sessions/"


class _Wait(Section):
    when: Match = Match()
    count: int = Field(1, ge=1)
    timeout: float = Field(10.0, ge=0, le=600)


def _read(model: type[S], body: bytes) -> S:
    try:
        return model.model_validate(parse_json(body) if body.strip() else {})
    except ValidationError as error:
        text = "; ".join(f"{dotted(at) or 'body'}: {what}" for at, what in problems(error))
        raise ApiError(text) from None


def _as_json(exchange: Exchange) -> dict[str, Any]:
    data, request = dataclasses.asdict(exchange), exchange.request
    data["request"] |= {"text": request.text, "system": request.system, "turn": request.turn}
    return data | {"body": exchange.body.decode("utf-8", "replace")}


async def _act(connection: Connection, sessions: Sessions, state: State) -> tuple[int, object]:
    body = await connection.read()
    match [connection.scope["method"], *connection.path.split("/")[2:]]:
        case ["POST", "sessions"]:
            rules = _read(Rules, body)
            name, session = sessions.open(state.options)
            session.load(rules)
            host = connection.headers.get("host", "")
            return 201, {
                "id": name,
                "url": f"{connection.scope['scheme']}://{host}{SESSIONS}{name}",
            }
        case ["POST", "rules"]:
            state.load(_read(Rules, body))
        case ["PATCH", "options"]:
            state.configure(_read(Options, body).model_dump(exclude_unset=True))
        case ["POST", "reset"]:
            state.reset()
        case ["GET", "journal"]:
            entries = [_as_json(exchange) for exchange in state.journal.entries()]
            return 200, {"total": state.journal.total, "exchanges": entries}
        case ["POST", "wait"]:
            wait = _read(_Wait, body)
            found = await wait_for(
                lambda: state.nth(wait.when, wait.count),
                label=f"request {wait.count} with {wait.when}",
                timeout=wait.timeout,
                interval=POLL,
            )
            return 200, _as_json(found)
        case ["GET", "gates", name]:
            return 200, {"held": state.gate(name).held, "arrived": len(state.gate(name).arrivals)}
        case ["POST", "gates", name, "wait"]:
            wait = _read(_Wait, body)
            return 200, _as_json(
                await state.gate(name).arrived(count=wait.count, timeout=wait.timeout)
            )
        case ["POST", "gates", name, "release"]:
            state.gate(name).release()
        case ["GET", "verify"]:
            return 409 if (left := state.problems()) else 200, {"problems": left}
        case _:
            raise ApiError(f"there is no control route {connection.path}", status=404)
    return 200, {}


async def serve(connection: Connection, sessions: Sessions, state: State) -> None:
    try:
        # Only browsers send Origin: a web page must not script a server on the user's machine.
        if "origin" in connection.headers:
            raise ApiError("the control routes take no requests from web pages", status=403)
        await connection.respond(*await _act(connection, sessions, state))
    except ApiError as error:
        await connection.respond(error.status or 400, {"error": {"message": error.message}})
    except WaitTimeoutError as error:
        await connection.respond(408, {"error": {"message": str(error)}})
