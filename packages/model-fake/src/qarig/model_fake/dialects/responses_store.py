"""What OpenAI keeps for Responses: stored responses and conversations. Also compaction."""

import time
from collections.abc import Mapping
from typing import Any

from qarig.model_fake.datamodel import Answer, ApiError, Request, Usage
from qarig.model_fake.dialects import responses
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.dialects.responses_input import conversation_of, read_items, stored
from qarig.model_fake.generation.answers import compaction, new_id
from qarig.model_fake.generation.tokens import prompt_tokens
from qarig.model_fake.journal import Conversation, Journal

Json = dict[str, Any]


def _whole_item(item: Json, own_id: str) -> Json:
    """An input item as the vendor lists it: with an id, a type, and its content as parts."""
    if "role" in item and item.get("type", "message") == "message":
        content = item.get("content")
        part: Json = {"type": "input_text", "text": content}
        if item["role"] == "assistant":
            part |= {"type": "output_text", "annotations": []}
        parts = [part] if isinstance(content, str) else content
        item = {"status": "completed", **item, "type": "message", "content": parts}
    return {"id": f"item_{own_id}", **item}


def input_items(sent: Json, stem: str) -> list[Json]:
    given = sent.get("input") or []
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    return [_whole_item(item, f"{stem}{index:03}") for index, item in enumerate(items)]


def remember(request: Request, answer: Answer, journal: Journal) -> None:
    """Add an exchange to the conversation that it names."""
    if conversation := conversation_of(Fields(request.body, "", False), journal):
        output = responses.body(answer, request)["output"]
        conversation.items += [*input_items(request.body, answer.id), *output]


def compact(request: Request) -> Json:
    """The user's messages stay, and one opaque item stands for the rest."""
    answer = Answer(new_id(), [compaction()], usage=Usage(prompt_tokens(request), 1))
    kept = [item for item in input_items(request.body, answer.id) if item.get("role") == "user"]
    whole = responses.body(answer, request)
    head = {key: whole[key] for key in ("id", "created_at", "usage")}
    return {**head, "object": "response.compaction", "output": [*kept, *whole["output"]]}


def _page(items: list[Json], query: Mapping[str, str]) -> Json:
    items = items if query.get("order") == "asc" else items[::-1]
    ids, limit = [item["id"] for item in items], query.get("limit", "20")
    if not limit.isdecimal() or ("after" in query and query["after"] not in ids):
        raise ApiError("`limit` must be a number, and `after` the id of an item")
    rest = items[ids.index(query["after"]) + 1 :] if "after" in query else items
    page = rest[: int(limit)]
    first, last = (page[0]["id"], page[-1]["id"]) if page else (None, None)
    more = len(page) < len(rest)
    return {"object": "list", "data": page, "first_id": first, "last_id": last, "has_more": more}


def _add_items(conversation: Conversation, fields: Fields, journal: Journal) -> list[Json]:
    read_items(fields.children("items"), journal, [])
    added = input_items({"input": fields.raw("items")}, new_id())
    conversation.items += added
    return added


def _conversation(
    method: str, path: list[str], fields: Fields, query: Mapping[str, str], journal: Journal
) -> Json:
    name = path[0] if path else journal.new_conversation(f"conv_{new_id()}", int(time.time()))
    if not (conversation := journal.conversations.get(name)):
        raise ApiError(f"Conversation with id {name!r} not found.", kind="not_found")
    match [method, *path[1:]]:
        case ["POST"]:
            conversation.metadata = fields.get("metadata", dict) or {}
            _add_items(conversation, fields, journal)
        case ["DELETE"]:
            del journal.conversations[name]
            return {"id": name, "object": "conversation.deleted", "deleted": True}
        case ["POST", "items"]:
            added = _add_items(conversation, fields, journal)
            return _page(added, {"order": "asc", "limit": str(len(added))})
        case ["GET", "items"]:
            return _page(conversation.items, query)
        case [_, "items", item_id]:
            if not (item := next((i for i in conversation.items if i["id"] == item_id), None)):
                raise ApiError(f"Item with id {item_id!r} not found.", kind="not_found")
            if method != "DELETE":
                return item
            conversation.items.remove(item)
    head = {"id": name, "object": "conversation", "created_at": conversation.created_at}
    return {**head, "metadata": conversation.metadata}


def serve(
    method: str, path: str, fields: Fields, query: Mapping[str, str], journal: Journal
) -> Json:
    """`path` begins at `responses` or `conversations`."""
    kind, *rest = path.split("/")
    if kind == "conversations":
        return _conversation(method, rest, fields, query, journal)
    try:
        exchange, answer = stored(journal, rest[0], "id")
    except ApiError as error:
        raise ApiError(error.message, kind="not_found") from None
    if method == "DELETE":
        answer.deleted = True
        return {"id": rest[0], "object": "response", "deleted": True}
    if rest[-1] == "input_items":
        return _page(input_items(exchange.request.body, answer.id), query)
    return responses.body(answer, exchange.request)
