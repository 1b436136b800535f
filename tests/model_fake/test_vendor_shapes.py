"""The fake takes what the vendors take, and refuses what they are known to refuse."""

import openai
import pytest

from qarig.model_fake import Reply, ToolCall

HI = {"role": "user", "content": "hi"}
LOOK = {"type": "function", "name": "look", "parameters": {"type": "object"}}
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}


def said(role, kind):
    turn = [{"role": role, "content": [{"type": kind, "anything": 1}]}]
    return {"messages": turn if role == "user" else [HI, *turn, HI]}


def parts(*given):
    return {"contents": [{"role": "user", "parts": [{"text": "hi"}, *given]}]}


@pytest.mark.parametrize(
    ("dialect", "extra", "kind"),
    [
        ("messages", said("user", "container_upload"), "container_upload"),
        ("messages", said("system", "tool_addition"), "tool_addition"),
        *(
            ("messages", said("assistant", kind), kind)
            for kind in ("web_search_tool_result", "mcp_tool_use", "compaction", "not_yet_invented")
        ),
        ("chat", said("user", "input_audio"), "input_audio"),
        *(
            ("responses", {"input": [{"type": kind, "anything": 1}, HI]}, kind)
            for kind in ("additional_tools", "mcp_list_tools", "mcp_approval_response")
        ),
        ("gemini", parts({"codeExecutionResult": {"anything": 1}}), "code_execution_result"),
    ],
)
def test_an_unknown_kind_is_served_and_kept_in_the_journal(raw, fake_model, dialect, extra, kind):
    assert raw.post(dialect, extra=extra).status_code == 200
    blocks = [b for message in fake_model.journal[0].request.messages for b in message.blocks]
    (kept,) = [block for block in blocks if block.kind == "opaque"]
    assert (kept.name, "anything" in str(kept.raw)) == (kind, True)


@pytest.mark.parametrize(
    ("dialect", "extra"),
    [
        *(
            ("gemini", parts({"inlineData": {"mimeType": kind, "data": "AAAA"}}))
            for kind in ("audio/mpeg", "video/mp4")
        ),
        ("responses", {"input": None, "prompt": {"id": "pmpt_1"}}),
        ("responses", {"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}),
        (
            "responses",
            {
                "input": [
                    HI,
                    {"type": "tool_search_call", "call_id": "s1", "arguments": {}},
                    {"type": "function_call_output", "call_id": "s1", "output": "none"},
                ]
            },
        ),
        (
            "messages",
            {
                "tools": [{"type": "web_search_20250305", "name": "web_search"}],
                "tool_choice": {"type": "tool", "name": "web_search"},
            },
        ),
        ("messages", {"system": [MARKED] * 4}),
    ],
)
def test_what_the_vendor_serves(raw, dialect, extra):
    response = raw.post(dialect, extra=extra)
    assert response.status_code == 200, response.text


@pytest.mark.parametrize(
    ("dialect", "extra", "cause"),
    [
        (
            "responses",
            {"input": [HI, {"type": "reasoning", "id": "rs_1", "summary": []}, HI]},
            "without its required following item",
        ),
        ("responses", {"tools": [LOOK | {"name": "x" * 65}]}, "does not match"),
        ("chat", {"tools": [{"type": "function", "function": {"name": "a\0"}}]}, "does not match"),
        ("responses", {"tool_choice": {"type": "web_search"}}, "not found in 'tools'"),
        ("messages", {"system": [MARKED] * 5}, "maximum of 4 blocks"),
        ("chat", said("user", "input_text"), "expected one of"),
    ],
)
def test_what_the_vendor_refuses(raw, dialect, extra, cause):
    assert cause in raw.post(dialect, extra=extra).json()["error"]["message"]


@pytest.mark.parametrize(
    ("model", "signed", "status"),
    [
        ("gemini-3-flash", True, 400),
        ("gemini-2.5-pro", True, 200),
        ("gemini-2.0-flash", False, 200),
    ],
)
def test_gemini_signs_and_demands_signatures_by_model(raw, fake_model, model, signed, status):
    url = f"{fake_model.url}/v1beta/models/{model}:generateContent"
    body = raw.build("gemini", tools=True)[1]
    turn = raw.client.post(url, json=body).json()["candidates"][0]["content"]
    result = {"functionResponse": {"name": "get_weather", "response": {}}}
    body["contents"] += [turn, {"role": "user", "parts": [result]}]
    assert raw.client.post(url, json=body).status_code == 200
    assert bool(turn["parts"][0].pop("thoughtSignature", None)) == signed
    assert raw.client.post(url, json=body).status_code == status


def test_custom_and_namespaced_tools_are_called_in_their_own_form(fake_model):
    space = {
        "type": "namespace",
        "name": "fs",
        "tools": [{"type": "custom", "name": "patch"}, LOOK],
    }
    items = [{"type": "additional_tools", "role": "developer", "tools": [space]}, HI]
    calls = [ToolCall(name="patch", arguments="*** Begin"), ToolCall(name="look")]
    fake_model.script(Reply(tool_calls=calls), "done")
    with openai.OpenAI() as client:
        with client.responses.stream(model="m", input=items) as stream:
            deltas = [e.delta for e in stream if e.type == "response.custom_tool_call_input.delta"]
            patch, look = stream.get_final_response().output
        assert (patch.type, patch.namespace, patch.input) == ("custom_tool_call", "fs", "*** Begin")
        assert (look.type, look.namespace, "".join(deltas)) == ("function_call", "fs", "*** Begin")
        for call in (patch, look):
            result = {"type": f"{call.type}_output", "call_id": call.call_id, "output": "ok"}
            items += [call.model_dump(exclude_none=True), result]
        assert client.responses.create(model="m", input=items).output_text == "done"


def test_a_custom_tool_in_chat(fake_model):
    tool = {"type": "custom", "custom": {"name": "sql"}}
    with openai.OpenAI() as client:
        reply = client.chat.completions.create(
            model="m", messages=[HI], tools=[tool], tool_choice=tool
        )
    assert reply.choices[0].message.tool_calls[0].custom.name == "sql"


def test_stored_responses_conversations_and_compaction(fake_model):
    with openai.OpenAI(max_retries=0, _strict_response_validation=True) as client:
        first = {"role": "user", "content": "My name is Ada."}
        chat = client.conversations.create(items=[first], metadata={"a": "b"})
        reply = client.responses.create(model="m", conversation=chat.id, input="What is my name?")
        assert "Ada" in reply.output_text
        items = list(client.conversations.items.list(chat.id, order="asc", limit=2))
        assert [item.role for item in items] == ["user", "user", "assistant"]
        client.conversations.items.delete(items[0].id, conversation_id=chat.id)
        assert len(list(client.conversations.items.list(chat.id))) == 2
        assert client.conversations.delete(chat.id).deleted

        assert client.responses.retrieve(reply.id).output_text == reply.output_text
        assert len(list(client.responses.input_items.list(reply.id))) == 1
        client.responses.delete(reply.id)
        with pytest.raises(openai.NotFoundError):
            client.responses.retrieve(reply.id)
    with openai.OpenAI(max_retries=0) as client:
        short = client.responses.compact(
            model="m", input=[HI, {"role": "assistant", "content": "x"}]
        )
        assert [item.type for item in short.output] == ["message", "compaction"]
        kept = [item.model_dump(exclude_none=True, warnings=False) for item in short.output]
        assert client.responses.create(model="m", input=[*kept, HI]).status == "completed"
        again = client.responses.create(model="m", input=[HI, {"type": "compaction_trigger"}])
        assert [item.type for item in again.output] == ["compaction"]


def test_embeddings_and_moderations_obey_rules_and_leave_a_script_alone(fake_model):
    fake_model.script("for the chat")
    fake_model.rule(Reply(embeddings=[[0.5, 0.25]]), text="tea")
    fake_model.rule(Reply(error="rate_limit"), text="coffee")
    fake_model.rule(Reply(flagged=["violence"]), text="fight")
    with openai.OpenAI(max_retries=0) as client:
        assert client.embeddings.create(model="e", input="tea").data[0].embedding == [0.5, 0.25]
        with pytest.raises(openai.RateLimitError):
            client.embeddings.create(model="e", input=["coffee"])
        verdicts = [client.moderations.create(input=text).results[0] for text in ("fight", "hug")]
        assert [(v.flagged, v.categories.violence) for v in verdicts] == [(True,) * 2, (False,) * 2]
        assert client.responses.create(model="m", input="tea").output_text == "for the chat"
    assert [(e.request.dialect, e.status) for e in fake_model.journal[:2]] == [
        ("embeddings", 200),
        ("embeddings", 429),
    ]
    assert fake_model.wait_for_request_sync(text="tea").request.dialect == "responses"
