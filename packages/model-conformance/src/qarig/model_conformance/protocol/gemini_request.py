"""Writes a request of Gemini's generateContent."""

from qarig.model_conformance import contract as c
from qarig.model_conformance.protocol.request import EndpointRequest, Json, own_data, present


def _part(block: c.Block, calls: dict[str, c.ToolCallBlock]) -> Json | None:
    data = own_data(block, "google")
    signature = present(thoughtSignature=data.get("signature"))
    match block:
        case c.TextBlock():
            return {"text": block.text, **signature}
        case c.ThinkingBlock() if signature:
            return {"text": block.text, "thought": True, **signature}
        case c.ToolCallBlock():
            call = {"name": block.name, "args": block.arguments, **present(id=data.get("id"))}
            return {"functionCall": call, **signature}
        case c.ToolResultBlock():
            asked = calls.get(block.call_id, c.ToolCallBlock("", block.call_id, {}))
            response = {"error" if block.is_error else "output": block.text}
            call_id = own_data(asked, "google").get("id")
            return {"functionResponse": present(name=asked.name, response=response, id=call_id)}
        case c.ImageBlock() | c.DocumentBlock():
            return {"inlineData": {"mimeType": block.media_type, "data": block.data}}
    return None


def encode(request: EndpointRequest) -> Json:
    calls = {b.id: b for m in request.messages for b in m.content if isinstance(b, c.ToolCallBlock)}
    choice: Json = {"mode": {"none": "NONE", "required": "ANY"}.get(str(request.tool_choice))}
    if isinstance(request.tool_choice, c.NamedTool):
        choice = {"mode": "ANY", "allowedFunctionNames": [request.tool_choice.name]}
    declarations = [
        {"name": t.name, "description": t.description, "parametersJsonSchema": t.schema}
        for t in request.tools
    ]
    return present(
        contents=[
            {
                "role": "model" if message.role == "assistant" else "user",
                "parts": [part for block in message.content if (part := _part(block, calls))],
            }
            for message in request.messages
        ],
        systemInstruction=present(parts=[{"text": block.text} for block in request.system]),
        tools=declarations and [{"functionDeclarations": declarations}],
        toolConfig=choice["mode"] and {"functionCallingConfig": choice},
        generationConfig=present(
            maxOutputTokens=request.limit,
            temperature=request.params.get("temperature"),
            stopSequences=list(request.stop),
            responseMimeType=request.output_schema and "application/json",
            responseJsonSchema=request.output_schema,
            thinkingConfig=request.thinking_effort
            and {"includeThoughts": True, "thinkingBudget": -1},
        ),
    )
