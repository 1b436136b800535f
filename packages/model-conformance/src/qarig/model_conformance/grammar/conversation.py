"""Features of the conversation: each role, each spelling of content, and media."""

from functools import partial

from qarig.model_conformance.grammar.builder import RequestBuilder, Side
from qarig.model_conformance.grammar.feature import PLAIN, Features

features = Features()
add = features.add
OPENAI, NOT_GEMINI = "chat responses", "chat responses messages"
TURNS, SYSTEM, PARTS = "earlier turns", "a system prompt", "user text as a list of parts"
IMAGE, PDF, DOCUMENT = "an image", "a PDF", "a text document"
LATER_SYSTEM = "a `system` entry inside `messages`"
UNTYPED = "an assistant's turn without `type`"
ODD = ' héllo 你好 🌍\n\n\t"a\\b"  <tag> &amp; {{x}} $& %s\r\nend'


@add(PLAIN, "turns")
def _(r: RequestBuilder) -> None:
    r.say("user", r.text("user", " Say OK."))


@add(TURNS, "turns")
def _(r: RequestBuilder) -> None:
    r.say("user", r.text("user"))
    r.say("assistant", r.text("assistant"))


def _parts(side: Side, count: int, r: RequestBuilder) -> None:
    r.say(side, [r.part(r.text(side), side) for _ in range(count)])


def _in_a_row(side: Side, r: RequestBuilder) -> None:
    r.add(side, r.message(side, r.text(side)), r.message(side, r.text(side)))


add(PARTS, "turns")(partial(_parts, "user", 1))
add("several text parts in one turn", "turns", PARTS)(partial(_parts, "user", 3))
add("an assistant's turn as a list of parts", "turns", TURNS)(partial(_parts, "assistant", 2))
add("two user messages in a row", "turns", TURNS)(partial(_in_a_row, "user"))
add("two assistant messages in a row", "turns", TURNS)(partial(_in_a_row, "assistant"))


@add("text with line breaks, markup and letters outside ASCII", "turns")
def _(r: RequestBuilder) -> None:
    r.say("user", r.text("user", ODD))


@add("a long text", "turns", gateway_only=True)
def _(r: RequestBuilder) -> None:
    r.say("user", r.text("user", " and so on" * 1200))


@add(
    "an assistant's turn at the end",
    "turns",
    TURNS,
    only="messages",
    gateway_only=True,
    slots="end",
)
def _(r: RequestBuilder) -> None:
    r.ending = "prefill"


@add("`input` as a string", "turns", only="responses", slots="all")
def _(r: RequestBuilder) -> None:
    r.say("user", text := r.text("user", " Say OK."))
    r.options["input"] = text


@add(UNTYPED, "turns", TURNS, only="responses")
def _(r: RequestBuilder) -> None:
    r.add("assistant", {"role": "assistant", "content": r.text("assistant")})


@add("messages with `type`, `id` and `status`", "turns", TURNS, PARTS, only="responses")
def _(r: RequestBuilder) -> None:
    r.say("user", [r.part(r.text("user"))], type="message", id=f"msg_{r.word()}")
    said = r.part(r.text("assistant"), "assistant")
    said.update(annotations=[], logprobs=[])
    r.say("assistant", [said], id=f"msg_{r.word()}", status="completed")


@add("a message with a `name`", "extensions", only="chat")
def _(r: RequestBuilder) -> None:
    text = r.text("user")
    r.say("user", text, **r.keep("name", "ada", beside=text))


@add("a reply sent back with its null fields", "turns", TURNS, only="chat")
def _(r: RequestBuilder) -> None:
    r.say("assistant", r.text("assistant"), refusal=None, audio=None, function_call=None)


@add("`tool_calls: []` sent back", "turns", TURNS, only="chat", sent_by="AutoGen")
def _(r: RequestBuilder) -> None:
    r.say("assistant", r.text("assistant"), tool_calls=[])


@add("a turn without a role", "turns", only="gemini", slots="all")
def _(r: RequestBuilder) -> None:
    r.add("user", {"parts": [r.part(r.text("user"))]})


@add(SYSTEM, "system")
def _(r: RequestBuilder) -> None:
    r.system.append(r.text("system"))


@add("a system prompt in several parts", "system", SYSTEM, PARTS)
def _(r: RequestBuilder) -> None:
    parts = [r.part(r.text("system")) for _ in range(2)]
    r.system += [r.message("system", parts)] if r.dialect in OPENAI else parts


def _leading(roles: str, r: RequestBuilder) -> None:
    r.system += [r.message(role, r.text("system")) for role in roles.split()]


DEVELOPER = "a `developer` message"
add("two `system` messages", "system", SYSTEM, only=OPENAI)(partial(_leading, "system system"))
add(DEVELOPER, "system", SYSTEM, only=OPENAI)(partial(_leading, "developer"))


@add("a `developer` message beside the system prompt", "system", DEVELOPER, only=OPENAI)
def _(r: RequestBuilder) -> None:
    r.system += [r.text("system"), r.message("developer", r.text("system"))]


@add("two `developer` items of parts", "system", DEVELOPER, PARTS, only="responses")
def _(r: RequestBuilder) -> None:
    for count in (1, 2):
        parts = [r.part(r.text("system")) for _ in range(count)]
        r.system.append(r.message("developer", parts, type="message", id=f"msg_{r.word()}"))


@add("a system prompt in snake case", "system", SYSTEM, only="gemini", slots="all")
def _(r: RequestBuilder) -> None:
    r.options["system_instruction"] = {"role": "user", "parts": [r.part(r.text("system"))]}


def _later(role: str, r: RequestBuilder) -> None:
    question = r.message("user", r.text("user", " Say OK.", counted=False))
    r.add("user", question, r.message(role, r.text("later system")))


add("a `system` message after a user's", "system", SYSTEM, only=OPENAI)(partial(_later, "system"))
add("a `developer` message after a user's", "system", DEVELOPER, only=OPENAI)(
    partial(_later, "developer")
)
add(LATER_SYSTEM, "system", SYSTEM, only="messages", sent_by="Claude Code")(
    partial(_later, "system")
)


@add(
    "`system` entries with blocks and `output_config`",
    "system",
    LATER_SYSTEM,
    only="messages",
    sent_by="Claude Code",
    slots="mark-1",
)
def _(r: RequestBuilder) -> None:
    block = r.part(text := r.text("later system"))
    block |= r.keep("cache_control", {"type": "ephemeral"}, beside=text)
    for content, effort in (([], "low"), ([block], "high")):
        entry = r.message("system", content, **r.keep("output_config", {"effort": effort}))
        r.add("user", r.message("user", r.text("user", " Say OK.", counted=False)), entry)


def _question(r: RequestBuilder) -> dict[str, object]:
    return r.part(r.text("user", " What is this?", counted=False))


@add(IMAGE, "image", PARTS, capability="images")
def _(r: RequestBuilder) -> None:
    r.say("user", [*r.media("image"), _question(r)])


@add("a JPEG", "image", IMAGE)
def _(r: RequestBuilder) -> None:
    r.say("user", [_question(r), *r.media("image", media_type="image/jpeg")])


@add("an image with no text", "image", IMAGE, TURNS)
def _(r: RequestBuilder) -> None:
    r.say("assistant", r.text("assistant", counted=False))
    r.say("user", r.media("image") or "?")


@add("two images between texts", "image", IMAGE, gateway_only=True)
def _(r: RequestBuilder) -> None:
    r.say("user", [part for _ in range(2) for part in (_question(r), *r.media("image"))])


@add("an image in an earlier turn", "image", IMAGE, TURNS)
def _(r: RequestBuilder) -> None:
    r.say("user", [*r.media("image"), _question(r)])
    r.say("assistant", r.text("assistant", counted=False))


@add("an image with `detail`", "image", IMAGE, only=OPENAI)
def _(r: RequestBuilder) -> None:
    for part in (parts := r.media("image")):
        holder = part["image_url"] if r.dialect == "chat" else part
        holder |= r.keep("detail", "high", upstreams=OPENAI)
    r.say("user", [*parts, _question(r)])


@add("an image in snake case", "image", IMAGE, only="gemini")
def _(r: RequestBuilder) -> None:
    blobs = [part["inlineData"] for part in r.media("image")]
    parts = [{"inline_data": {"mime_type": b["mimeType"], "data": b["data"]}} for b in blobs]
    r.say("user", [*parts, _question(r)])


@add(PDF, "pdf", PARTS, capability="PDFs")
def _(r: RequestBuilder) -> None:
    r.say("user", [*r.media("PDF"), _question(r)])


@add(DOCUMENT, "text-document", PARTS, capability="text documents")
def _(r: RequestBuilder) -> None:
    r.say("user", [*r.media("text document"), _question(r)])


@add(
    "a document with a title and citations",
    "text-document",
    DOCUMENT,
    only="messages",
    slots="format",
)
def _(r: RequestBuilder) -> None:
    more = r.keep("title", r.word()) | r.keep("context", r.word())
    more |= r.keep("citations", {"enabled": True})
    r.say("user", [*(part | more for part in r.media("text document")), _question(r)])
