"""Serves the vendors' routes for one state."""

from dataclasses import replace
from typing import Any

from qarig.core import REDACTED
from qarig.model_fake.datamodel import ApiError, Frame, Request, Wire
from qarig.model_fake.dialects import embeddings, moderations, responses_store
from qarig.model_fake.dialects.dialect import Dialect
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.generation.answers import compose, new_id, overflow, scripted_error
from qarig.model_fake.generation.tokens import prompt_tokens
from qarig.model_fake.generation.validation import check_conversation
from qarig.model_fake.journal import Exchange, fingerprint
from qarig.model_fake.options import Options
from qarig.model_fake.positions import position_after
from qarig.model_fake.script import Reply
from qarig.model_fake.serving.connection import Connection, HungUpError, parse_json
from qarig.model_fake.serving.delivery import MALFORMED, Delivery
from qarig.model_fake.serving.routes import JOURNALED, STORE, Route
from qarig.model_fake.state import State
from qarig.model_fake.variations.base import Variation

_PLAIN = Reply()
_SECRET_HEADER_ENDS = ("authorization", "cookie", "key", "token", "secret")
_SHORTEST_KEY = 12
SIDE_APIS = {"embed": embeddings, "moderate": moderations}


def _check_key(connection: Connection, options: Options) -> None:
    if options.key is not None and connection.key != options.key:
        raise ApiError("The API key is missing or not valid.", kind="auth")


def _check_model(name: str, options: Options) -> None:
    if "does-not-exist" in name or (options.models is not None and name not in options.models):
        raise ApiError(f"The model `{name}` does not exist.", kind="not_found", param="model")


def read_leniently(body: bytes, route: Route, state: State) -> Request:
    return _read_request(_fields(body, route, False), route, state)


def _fields(body: bytes, route: Route, strict: bool) -> Fields:
    fields = Fields(parse_json(body), "", strict)
    if route.model:
        fields.data["model"] = route.model
    if route.stream is not None:
        fields.data["stream"] = route.stream
    return fields


def _read_request(fields: Fields, route: Route, state: State) -> Request:
    if route.action in SIDE_APIS:
        side: Request = SIDE_APIS[route.action].parse(fields)
        return side
    if route.action == "count" and route.dialect.name == "messages":
        fields.data["max_tokens"] = 1 << 30
    request = route.dialect.parse(fields, state.journal)
    if fields.strict and not request.messages and not fields.raw("prompt"):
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
    if route.action == "store" and (match := STORE.fullmatch(connection.path)):
        fields = Fields(parse_json(body or b"{}"), "", not options.lenient)
        method = connection.scope["method"]
        return responses_store.serve(method, match["rest"], fields, connection.query, state.journal)
    request = _read_request(_fields(body, route, not options.lenient), route, state)
    _check_model(request.model, options)
    if route.action == "compact":
        return responses_store.compact(request)
    return dialect.token_count(prompt_tokens(request))


def _render(exchange: Exchange, request: Request, reply: Reply, route: Route, state: State) -> Wire:
    """The stages of a healthy response. Variations come between them."""
    dialect, options = route.dialect, state.options
    variations = _variations(state, dialect)
    # They differ when the body held the key, which the answer may then repeat.
    keep = request is exchange.request
    if reply.error is not None and not (reply.fault == "stream_error" and request.stream):
        raise scripted_error(reply, request, options.context_window)
    if route.action in SIDE_APIS:
        return Wire(200, dialect.headers(new_id()), SIDE_APIS[route.action].body(request, reply))
    for variation in variations:
        if variation.request:
            variation.request(request := replace(request))
    answer = compose(request, reply, options.allowed_tools, options.answer_tools)
    if answer.usage.input > options.context_window:
        raise overflow(request, answer.usage.input, options.context_window)
    state.cache.account(request, answer.usage)
    for variation in variations:
        if variation.answer:
            variation.answer(answer, request)
    exchange.answer = answer if keep else None
    if "conversation" in request.body and dialect.name == "responses":
        responses_store.remember(request, answer, state.journal)
    if not request.stream:
        if reply.fault == "stream_error":
            raise scripted_error(reply, request, options.context_window)
        return Wire(200, dialect.headers(answer.id), dialect.body(answer, request))
    untouched = not (variations or reply.fault or reply.gate or reply.drip)
    if untouched and dialect.plain_stream and (whole := dialect.plain_stream(answer, request)):
        return Wire(200, dialect.headers(answer.id), None, [], whole)
    frames = dialect.frames(answer, request)
    sent = position_after(frames, 1 if reply.after is None else reply.after)
    if reply.fault in ("stream_error", "malformed"):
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
    connection: Connection, route: Route, state: State, exchange: Exchange, *, strict: bool
) -> Request:
    """Read and parse the body, and journal the exchange whether or not that works."""
    try:
        body, key = await connection.read(), connection.key.encode()
        holds_key = len(key) >= _SHORTEST_KEY and key in body
        exchange.body = body.replace(key, REDACTED.encode()) if holds_key else body
        fields = _fields(exchange.body, route, strict)
        exchange.request.body = fields.data
        exchange.request = request = _read_request(fields, route, state)
        if holds_key:
            request = _read_request(_fields(body, route, strict), route, state)
        return request
    finally:
        state.journal.add(exchange, state.options.journal_size)


async def serve(connection: Connection, route: Route, state: State) -> None:
    dialect, options, reply = route.dialect, state.options, _PLAIN
    exchange = new_exchange(connection, dialect)
    request, strict = exchange.request, not options.lenient
    try:
        try:
            if route.action in JOURNALED:
                try:
                    request = await receive_request(
                        connection, route, state, exchange, strict=strict
                    )
                finally:
                    # As at the vendors, a wrong key is reported ahead of a wrong body.
                    _check_key(connection, options)
                if route.action != "moderate":
                    _check_model(request.model, options)
                if strict:
                    check_conversation(request)
                reply = state.matcher.reply_to(request) or _PLAIN
                wire = _render(exchange, request, reply, route, state)
            else:
                body = await _side_route(connection, route, state)
                wire = Wire(200, dialect.headers(new_id()), body)
        except ApiError as error:
            wire, exchange.error = dialect.error(error), error.message
            exchange.refused = reply.error is None and reply.fault != "stream_error"
            wire.headers |= dialect.headers(new_id())
            reply = _PLAIN if exchange.refused and reply.fault else reply
        variations = _variations(state, dialect)
        for variation in variations:
            if variation.wire and route.action == "generate":
                variation.wire(wire, request)
        exchange.status = wire.status
        gate = state.gate(reply.gate) if reply.gate else None
        await Delivery(connection, exchange, reply, gate, variations, dialect).send(wire)
    except HungUpError:
        exchange.hung_up = True
    finally:
        exchange.finished = True
