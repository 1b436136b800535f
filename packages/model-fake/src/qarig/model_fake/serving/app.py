"""The ASGI app: finds a request's session, and hands it to the model or the control routes."""

import contextlib
from typing import TYPE_CHECKING, Any

from qarig.model_fake.datamodel import ApiError
from qarig.model_fake.serving import control_api, cors, model_api
from qarig.model_fake.serving.connection import Connection, HungUpError
from qarig.model_fake.serving.control_api import PREFIX, SESSIONS
from qarig.model_fake.serving.routes import find_route, guess_dialect
from qarig.model_fake.state import Sessions, State

if TYPE_CHECKING:
    from qarig.model_fake.serving.relay import Recorder


class App:
    def __init__(self, root: State, sessions: Sessions) -> None:
        self._root, self._sessions = root, sessions
        self.recorders: dict[State, Recorder] = {}
        """The root's recorder also serves each session that has none of its own."""

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        connection, method = Connection(scope, receive, send), scope["method"]
        state: State | None = self._root
        if connection.path.startswith(SESSIONS):
            name, slash, rest = connection.path.removeprefix(SESSIONS).partition("/")
            state, connection.path = self._sessions.get(name), slash + rest
            if state and method == "DELETE" and not rest:
                self._sessions.close(name)
                return await connection.respond(200, {"problems": state.problems()})
        is_control = connection.path.startswith(f"{PREFIX}/")
        from_page = "origin" in connection.headers and connection.path and not is_control
        if from_page and cors.admit(connection) and method == "OPTIONS":
            return await cors.answer_preflight(connection)
        route = find_route(method, connection.path, connection.headers)
        recorder = state and (self.recorders.get(state) or self.recorders.get(self._root))
        connection.closing = bool(state and state.options.close_async_connections)
        with contextlib.suppress(HungUpError):
            if state and is_control:
                await control_api.serve(connection, self._sessions, state)
            elif state and recorder:
                await recorder.pass_through(connection, route, state)
            elif state and route:
                await model_api.serve(connection, route, state)
            elif state and not connection.path and method == "GET":
                await connection.respond(200, {"name": "qarig fake model", "control": PREFIX})
            else:
                if state:
                    state.journal.unknown_route = f"{method} {connection.path}"
                what = f"no route {method} {connection.path}" if state else "no such session"
                error = ApiError(f"qarig fake model: {what}", kind="not_found")
                wire = guess_dialect(connection.path, connection.headers).error(error)
                await connection.respond(wire.status, wire.body)
        return None
