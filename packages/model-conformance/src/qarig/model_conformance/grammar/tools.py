"""Features of the tools on offer: their kinds, their schemas, and the choice among them."""

from collections.abc import Callable
from functools import partial

from qarig.model_conformance.grammar.builder import RequestBuilder
from qarig.model_conformance.grammar.conversation import DEVELOPER, NOT_GEMINI, OPENAI
from qarig.model_conformance.grammar.expected import OfferedTool
from qarig.model_conformance.grammar.feature import Features
from qarig.model_conformance.protocol.request import Json

features = Features()
add = features.add
TOOL, CUSTOM, NAMESPACE = "a function tool", "a `custom` tool", "a `namespace` of tools"
CLOSED = "a schema with `$schema` and `additionalProperties: false`"
CODEX = {"only": "responses", "sent_by": "Codex CLI"}
STRING = {"type": "string"}


def _leaf(r: RequestBuilder) -> Json:
    """Vendors leave deep descriptions out of the prompt, but never an enum."""
    return {"type": "string", "enum": [r.text("schema"), "other"]}


def _schema(name: str) -> Callable[[Callable[[RequestBuilder], Json]], object]:
    return lambda make: add(name, "tools", TOOL)(lambda r: r.offer(make(r), described=False))


@add(TOOL, "tools", capability="tools")
def _(r: RequestBuilder) -> None:
    r.offer(r.schema(query=STRING | {"description": r.text("schema")}, page={"type": "integer"}))


@add("several tools", "tools", TOOL)
def _(r: RequestBuilder) -> None:
    for _ in range(3):
        r.offer(r.schema())


@add("a tool with a long name", "tools", TOOL)
def _(r: RequestBuilder) -> None:
    r.offer(r.schema(), name=f"mcp__Team-Notes__{r.word()}".ljust(64, "x"))


@add("a tool with a long description", "tools", TOOL, gateway_only=True)
def _(r: RequestBuilder) -> None:
    function = r.offer(schema := r.schema())
    function["description"] += " Mind this.\n" * 250 + "End."
    r.expected.tools[-1] = OfferedTool(function["name"], function["description"], schema)


@add("a tool with empty `properties`", "tools", TOOL)
def _(r: RequestBuilder) -> None:
    r.offer({"type": "object", "properties": {}})


@add("a tool without `parameters`", "tools", TOOL, only="chat gemini")
def _(r: RequestBuilder) -> None:
    r.offer(None)


@add("`parameters: null`", "tools", TOOL, only=OPENAI, sent_by="OpenAI's .NET package")
def _(r: RequestBuilder) -> None:
    r.offer(None)["parameters"] = None


@_schema("a schema with `$defs` and `$ref`")
def _(r: RequestBuilder) -> Json:
    place = r.schema(kind=_leaf(r)) | {"title": "Place"}
    home = {"$ref": "#/$defs/Place"}
    return r.schema(home=home, stops={"type": "array", "items": {"type": "integer"}}) | {
        "$defs": {"Place": place}
    }


@add(
    "a schema that refers to itself", "tools", "a schema with `$defs` and `$ref`", gateway_only=True
)
def _(r: RequestBuilder) -> None:
    node = r.schema(label=STRING, children={"type": "array", "items": {"$ref": "#/$defs/Node"}})
    r.offer(r.schema(root={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": node}})


@_schema("a schema with `anyOf` and null")
def _(r: RequestBuilder) -> Json:
    maybe = {"anyOf": [_leaf(r), {"type": "null"}], "default": None}
    return r.schema(query=STRING, unit=maybe, size={"anyOf": [{"type": "number"}, STRING]})


@_schema("a schema with `oneOf` and `allOf`")
def _(r: RequestBuilder) -> Json:
    shapes = [r.schema(kind={"type": "string", "const": kind}) for kind in ("box", "ball")]
    return r.schema(query=_leaf(r), shape={"oneOf": shapes}, name={"allOf": [STRING]})


@_schema("a schema with a list as a `type`")
def _(r: RequestBuilder) -> Json:
    return r.schema(query=_leaf(r), note={"type": ["string", "null"]})


@_schema("a schema with objects inside arrays")
def _(r: RequestBuilder) -> Json:
    row = r.schema(kind=_leaf(r), done={"type": "boolean", "description": "Whether it is done."})
    return r.schema(rows={"type": "array", "items": row, "minItems": 1, "maxItems": 4})


@_schema("a schema with bounds, formats and defaults")
def _(r: RequestBuilder) -> Json:
    return r.schema(
        query=_leaf(r),
        count={"type": "integer", "minimum": 0, "maximum": 9007199254740991, "default": 0},
        share={"type": "number", "exclusiveMinimum": 0},
        code=STRING | {"pattern": "^[a-z]+$", "minLength": 2, "maxLength": 9},
        link=STRING | {"format": "uri"},
        level={"type": "integer", "enum": [1, 2]},
    )


@_schema("a schema with a free-form object")
def _(r: RequestBuilder) -> Json:
    labels = {"type": "object", "propertyNames": STRING, "additionalProperties": STRING}
    return r.schema(query=_leaf(r), labels=labels, value={"description": "Any value."})


@_schema("a schema whose properties are named like keywords")
def _(r: RequestBuilder) -> Json:
    names = ("title", "default", "format", "required", "properties", "additionalProperties", "-n")
    return r.schema(type=_leaf(r), **dict.fromkeys(names, STRING))


@_schema(CLOSED)
def _(r: RequestBuilder) -> Json:
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return draft | r.schema(query=_leaf(r), note=STRING) | {"additionalProperties": False}


def _strict(value: bool, r: RequestBuilder) -> None:
    function = r.offer(r.schema() | {"additionalProperties": False})
    # Chat is not strict unless told, and Responses is.
    upstreams = f"{r.dialect} {OPENAI}" if value else "responses"
    function.update(r.keep("strict", value, beside=function["name"], upstreams=upstreams))


add("a tool with `strict: true`", "tools", CLOSED, only=NOT_GEMINI)(partial(_strict, True))
add("a tool with `strict: false`", "tools", CLOSED, only=OPENAI)(partial(_strict, False))


@add("a schema in Google's own form", "tools", TOOL, only="gemini")
def _(r: RequestBuilder) -> None:
    text = r.text("schema")

    def written(spell: Callable[[str], str]) -> Json:
        tags = {"type": spell("array"), "items": {"type": spell("string"), "enum": [text]}}
        return r.schema(tags=tags) | {"type": spell("object")}

    function = r.offer(written(str.lower))
    del function["parametersJsonSchema"]
    function["parameters"] = written(str.upper)


@add("tools in a second group, in snake case", "tools", TOOL, only="gemini")
def _(r: RequestBuilder) -> None:
    r.offer(r.schema())
    function = r.function(r.schema(query=_leaf(r)))
    function["parameters_json_schema"] = function.pop("parametersJsonSchema")
    r.options.setdefault("tools", []).append({"function_declarations": [function]})


@add("a tool with `type: custom`", "tools", TOOL, only="messages")
def _(r: RequestBuilder) -> None:
    r.offer(r.schema())["type"] = "custom"


@add("a tool with `defer_loading`", "tools", TOOL, only="messages", sent_by="Claude Code")
def _(r: RequestBuilder) -> None:
    r.offer(r.schema())
    name, schema = f"later_{r.word()}", {"type": "object", "properties": {}}
    later = {"name": name, "description": "Loaded later.", "input_schema": schema}
    r.tools.append(later | r.keep("defer_loading", True, beside=name))


def custom_tool(r: RequestBuilder) -> Json:
    name, text = f"patch_{r.word()}", r.text("tool")
    r.expected.tools.append(OfferedTool(name, text, None))
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}
    tool = {"type": "custom", "name": name, "description": text}
    return tool | r.keep("format", grammar, beside=name)


def namespace(r: RequestBuilder, *more: Json) -> Json:
    function = r.function(r.schema() | {"additionalProperties": False})
    function |= r.keep("strict", False, beside=function["name"])
    name = r.keep("name", f"kit_{r.word()}", beside=function["name"])
    text = r.keep("description", f"Tools of {r.word()}.")
    return {"type": "namespace", **name, **text, "tools": [function, *more]}


@add(CUSTOM, "extensions", TOOL, **CODEX)
def _(r: RequestBuilder) -> None:
    r.tools.append(custom_tool(r))


@add(NAMESPACE, "tools", CLOSED, **CODEX)
def _(r: RequestBuilder) -> None:
    r.tools.append(namespace(r))


@add("an `additional_tools` item", "tools", CLOSED, DEVELOPER, **CODEX)
def _(r: RequestBuilder) -> None:
    item = {"type": "additional_tools", "id": f"at_{r.word()}", **r.keep("role", "developer")}
    kit = namespace(r, custom_tool(r))
    kit["tools"][0]["parameters"]["properties"]["query"] |= r.keep("encrypted", True)
    r.system.append(item | {"tools": [kit]})


@add("a `tool_search` tool", "extensions", TOOL, **CODEX)
def _(r: RequestBuilder) -> None:
    r.offer(r.schema())
    schema = r.schema(words=STRING | {"description": "What to look for."})
    r.tools.append(
        r.keep("type", "tool_search")
        | r.keep("execution", "client")
        | r.keep("description", f"Search {r.word()}.")
        | r.keep("parameters", schema | {"additionalProperties": False})
    )


def _web_search(r: RequestBuilder) -> None:
    r.offer(r.schema())
    if r.dialect == "responses":
        r.tools.append(r.keep("type", "web_search"))
    else:
        r.tools.append(r.keep("type", "web_search_20250305") | {"name": "web_search"})


add("a `web_search` tool beside a function", "extensions", TOOL, **CODEX)(_web_search)
add(
    "a hosted search beside a function", "extensions", TOOL, only="messages", sent_by="Claude Code"
)(_web_search)


def _choice(kind: str, r: RequestBuilder) -> None:
    r.offer(r.schema(), described=False)
    name = r.offer(r.schema(), described=False)["name"]
    named = kind == "named"
    mode = {"mode": "ANY" if named or kind == "required" else kind.upper()}
    if r.dialect == "gemini":
        config = mode | ({"allowedFunctionNames": [name]} if named else {})
        r.options["toolConfig"] = {"functionCallingConfig": config}
    elif named:
        r.options["tool_choice"] = r.by_dialect(
            chat={"type": "function", "function": {"name": name}},
            responses={"type": "function", "name": name},
            messages={"type": "tool", "name": name},
        )
    else:
        spelled = {"type": "any" if kind == "required" else kind}
        r.options["tool_choice"] = r.by_dialect(messages=spelled, other=kind)
    # Bedrock cannot forbid the tools that it is given.
    r.means("tool_choice", kind, upstreams="chat responses messages gemini")
    if named:
        r.means("tool_names", [name])


add("`tool_choice` auto", "tools", TOOL, slots="choice")(partial(_choice, "auto"))
for _kind in ("none", "required", "named"):
    add(f"`tool_choice` {_kind}", "tools", TOOL, slots="choice forced", gateway_only=True)(
        partial(_choice, _kind)
    )


def _parallel(allowed: bool, r: RequestBuilder) -> None:
    r.offer(r.schema(), described=False)
    choice = {"type": "auto", "disable_parallel_tool_use": not allowed}
    r.options |= r.by_dialect(
        messages={"tool_choice": choice}, other={"parallel_tool_calls": allowed}
    )
    r.means("parallel_calls", allowed, upstreams=NOT_GEMINI)


add("parallel calls switched off", "tools", TOOL, only=NOT_GEMINI, slots="choice parallel")(
    partial(_parallel, False)
)
add("parallel calls switched on", "tools", TOOL, only=OPENAI, slots="parallel")(
    partial(_parallel, True)
)
