"""OpenAI's moderations. Nothing is flagged unless a rule says so."""

from typing import Any, get_args

from qarig.model_fake.datamodel import Block, Message, Request
from qarig.model_fake.dialects.fields import Fields
from qarig.model_fake.generation.answers import new_id
from qarig.model_fake.generation.media import read_url
from qarig.model_fake.script import Category, Reply


def _part(part: Fields) -> Block:
    if part.choice("type", "text", "image_url") == "text":
        return Block("text", part.need("text", str))
    image = part.child("image_url", required=True)
    return read_url(image.need("url", str), "image", image.place("url"))


def parse(fields: Fields) -> Request:
    """Each text gets a result of its own. A list of parts gets one in all."""
    given = fields.raw("input")
    if isinstance(given, str):
        inputs = [[Block("text", given)]]
    elif any(isinstance(item, dict) for item in fields.need("input", list)):
        inputs = [[_part(part) for part in fields.children("input")]]
    else:
        inputs = [[Block("text", text)] for text in fields.strings("input")]
    model = fields.get("model", str) or "omni-moderation-latest"
    return Request("moderations", model, [Message("user", i) for i in inputs], body=fields.data)


def body(request: Request, reply: Reply) -> dict[str, Any]:
    categories = {name: name in (reply.flagged or ()) for name in get_args(Category)}
    result = {
        "flagged": bool(reply.flagged),
        "categories": categories,
        "category_scores": {name: 0.99 if hit else 0.0001 for name, hit in categories.items()},
        "category_applied_input_types": {name: ["text"] for name in categories},
    }
    results = [result] * len(request.messages)
    return {"id": f"modr-{new_id()}", "model": request.model, "results": results}


def absorb(response: dict[str, Any]) -> dict[str, Any]:
    """The reply that gives a real response again."""
    results = response["results"]
    return {
        "flagged": [n for n in get_args(Category) if any(r["categories"].get(n) for r in results)]
    }
