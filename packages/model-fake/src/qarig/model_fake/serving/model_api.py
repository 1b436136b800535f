"""Serves the vendors' routes for one state."""

from dataclasses import replace
from typing import Any

from qarig.core import REDACTED
from qarig.model_fake.datamodel import ApiError, Frame, Request, Wire, position_after
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.dialects.embeddings import embeddings
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.generation.answers import compose, new_id, overflow, scripted_error
from qarig.model_fake.generation.tokens import prompt_tokens
from qarig.model_fake.generation.validation import check_conversation
from qarig.model_fake.journal import Exchange, fingerprint
from qarig.model_fake.options import Options
from qarig.model_fake.script import Reply
from qarig.model_fake.serving.connection import Connection, HungUpError, parse_json
from qarig.model_fake.serving.delivery import MALFORMED, Delivery
from qarig.model_fake.serving.routes import Route
from qarig.model_fake.state import State
from qarig.model_fake.variations.base import Variation

_PLAIN = Reply()
_SECRET_HEADER_ENDS = ("authorization", "cookie", "key", "token", "secret")
_SHORTEST_KEY = 12


def _check_key(connection: Connection, options: Options) -> None:
    if options.key is not None and connection.key != options.key:
        raise ApiError("The API key is missing or not valid.", kind="auth")


def _check_model(name: str, options: Options) -> None:
    if "does-not-exist" in name or (options.models is not None and name not in options.models):
        raise ApiError(f"The model `{name}` does not exist.", kind="not_found", param="model")


def _fields(body: bytes, route: Route, state: State) -> Fields:
    fields = Fields(parse_json(body), "", not state.options.lenient)
    if route.model:
        fields.data["model"] = route.model
    if route.stream is not None:
        fields.data["stream"] = route.stream
    return fields


def _read_request(fields: Fields, route: Route, state: State) -> Request:
    if route.action == "count" and route.dialect.name == "messages":
        fields.data["max_tokens"] = 1 << 30
    request = route.dialect.parse(fields, state.journal)
    if fields.strict and not request.messages:
        raise ApiError("The request must hold at least one message.", param="messages")
    return request


async def _side_route(connection: Connection, route: Route, state: State) -> dict[str, Any]:
    dialect, options = route.dialect, state.options
    _check_key(connection, options)
    if route.action == "models":
        if route.model:
            _check_model(route.model, options)
            return dialect.model(route.model, options.context_window)
        names = ("fake-1",) if options.models is None else options.models
        return dialect.model_list([dialect.model(name, options.context_window) for name in names])
    body = await connection.read()
    if route.action == "embed":
        fields = _fields(body, route, state)
        _check_model(fields.need("model", str), options)
        return embeddings(fields)
    request = _read_request(_fields(body, route, state), route, state)
    _check_model(request.model, options)
    return dialect.token_count(prompt_tokens(request))


def _render(
    exchange: Exchange, request: Request, reply: Reply, dialect: Dialect, state: State
) -> Wire:
    """The stages of a healthy response. Variations come between them."""
    options, variations = state.options, _variations(state, dialect)
    # They differ when the body held the key, which the answer may then repeat.
    keep = request is exchange.request
    if reply.error is not None and not (reply.fault == "stream_error" and request.stream):
        raise scripted_error(reply, request, options.context_window)
    for variation in variations:
        if variation.request:
            variation.request(request := replace(request))
    answer = compose(request, reply, options.allowed_tools, prompt_tokens(request))
    if answer.usage.input > options.context_window:
        raise overflow(request, answer.usage.input, options.context_window)
    state.cache.account(request, answer.usage)
    for variation in variations:
        if variation.answer:
            variation.answer(answer, request)
    exchange.answer = answer if keep else None
    if not request.stream:
        if reply.fault == "stream_error":
            raise scripted_error(reply, request, options.context_window)
        return Wire(200, dialect.headers(answer.id), dialect.body(answer, request))
    frames = dialect.frames(answer, request)
    if reply.fault in ("stream_error", "malformed"):
        sent = position_after(frames, 1 if reply.after is None else reply.after)
        if reply.fault == "malformed":
            frames.insert(sent, Frame(MALFORMED, frames[sent].event))
        else:
            error = scripted_error(reply, request, options.context_window)
            frames[sent:] = [dialect.stream_error(error, frames[:sent])]
    return Wire(200, dialect.headers(answer.id), None, frames)


def _variations(state: State, dialect: Dialect) -> list[Variation]:
    return state.variations and [v for v in state.variations if v.dialect in (None, dialect.name)]


def new_exchange(connection: Connection, dialect: Dialect) -> Exchange:
    headers = {
        name: REDACTED if name.endswith(_SECRET_HEADER_ENDS) else value
        for name, value in connection.headers.items()
    }
    scope, unread = connection.scope, Request(dialect.name, "", [])
    key = fingerprint(connection.key)
    return Exchange(scope["method"], connection.path, headers, b"", scope["client"][1], key, unread)


async def receive_request(
    connection: Connection, route: Route, state: State, exchange: Exchange
) -> tuple[bytes, Request]:
    """Read and parse the body, and journal the exchange whether or not that works."""
    try:
        body, key = await connection.read(), connection.key.encode()
        holds_key = len(key) >= _SHORTEST_KEY and key in body
        exchange.body = body.replace(key, REDACTED.encode()) if holds_key else body
        fields = _fields(exchange.body, route, state)
        exchange.request.body = fields.data
        exchange.request = request = _read_request(fields, route, state)
        if holds_key:
            request = _read_request(_fields(body, route, state), route, state)
        return body, request
    finally:
        state.journal.add(exchange, state.options.journal_size)


async def serve(connection: Connection, route: Route, state: State) -> None:
    dialect, options, reply = route.dialect, state.options, _PLAIN
    exchange = new_exchange(connection, dialect)
    request = exchange.request
    try:
        try:
            if route.action == "generate":
                try:
                    _, request = await receive_request(connection, route, state, exchange)
                finally:
                    # As at the vendors, a wrong key is reported ahead of a wrong body.
                    _check_key(connection, options)
                _check_model(request.model, options)
                if not options.lenient:
                    check_conversation(request)
                reply = state.matcher.reply_to(request) or _PLAIN
                wire = _render(exchange, request, reply, dialect, state)
            else:
                body = await _side_route(connection, route, state)
                wire = Wire(200, dialect.headers(new_id()), body)
        except ApiError as error:
            wire, exchange.error = dialect.error(error), error.message
            exchange.refused = reply.error is None and reply.fault != "stream_error"
            wire.headers |= dialect.headers(new_id())
        variations = _variations(state, dialect)
        for variation in variations:
            if variation.wire and route.action == "generate":
                variation.wire(wire, request)
        exchange.status = wire.status
        gate = state.gate(reply.gate) if reply.gate else None
        await Delivery(connection, exchange, reply, gate, variations).send(wire)
    except HungUpError:
        exchange.hung_up = True
    finally:
        exchange.finished = True
