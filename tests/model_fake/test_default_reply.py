import pytest


def turns(*texts):
    return [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)]


def tools(*names):
    return [{"type": "function", "function": {"name": name}} for name in names]


def called(raw, text, **extra):
    message = raw.post("chat", text, extra=extra).json()["choices"][0]["message"]
    return [call["function"]["name"] for call in message.get("tool_calls", [])]


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("please echo: two\nlines ", " two\nlines "),
        ("Repeat after me: the sky is blue", "the sky is blue"),
        ('Say "hello there" and nothing else.', "hello there"),
        ("Reply with exactly the word PONG.", "PONG"),
        ("Reply with exactly: What is my name?", "What is my name?"),
        ("Repeat this exactly: 你好 🌍", "你好 🌍"),
        ("Say hi", "hi"),
        ("Count from 3 to 5.", "3 4 5"),
    ],
)
def test_plain_orders(raw, prompt, answer):
    assert raw.say(prompt) == answer


@pytest.mark.parametrize(
    "question", ["What is my code word?", "What did I say first?", "Repeat what I said earlier."]
)
def test_recall(raw, question):
    assert "KIWI" in raw.say("", messages=turns("My code word is KIWI.", "Noted.", question))


def test_a_short_system_order_is_followed(raw):
    system = {"role": "system", "content": "Always answer with the word BANANA."}
    assert raw.say("", messages=[system, *turns("Hello")]) == "BANANA"


def test_other_messages_get_a_deterministic_answer(raw):
    assert raw.say("Hello") == raw.say("Hello") != raw.say("Goodbye")


def test_echo_counts_only_since_the_last_reply_and_beats_tools(raw):
    assert raw.say("", messages=turns("echo:old", "old", "Hello")) != "old"
    assert (
        raw.say("", messages=[*turns("echo:new"), *turns("a reminder")], tools=tools("a")) == "new"
    )


def test_tool_choice(raw, fake_model):
    offered = tools("first", "second")
    named = {"type": "function", "function": {"name": "second"}}
    assert called(raw, "Hi", tools=offered) == ["first"]
    assert called(raw, "Hi", tools=offered, tool_choice="none") == []
    assert called(raw, "echo:x", tools=offered, tool_choice=named) == ["second"]
    assert called(raw, "Use both tools", tools=offered) == ["first", "second"]
    assert called(raw, "Use both tools", tools=offered, parallel_tool_calls=False) == ["first"]
    fake_model.configure(allowed_tools=["second"])
    assert called(raw, "Hi", tools=offered) == ["second"]
    fake_model.configure(allowed_tools=[])
    assert called(raw, "Hi", tools=offered, tool_choice="required") == []


def test_limit_and_context_window(raw, fake_model, dialect):
    raw.post(dialect, "Count to 50", limit=4)
    answer = fake_model.journal[-1].answer
    assert (answer.joined("text"), answer.stop, answer.usage.output) == ("1 2 3 4", "max_tokens", 4)
    fake_model.configure(context_window=100)
    assert raw.post(dialect, "word " * 200).status_code == 400


@pytest.mark.parametrize("name", ["chat", "responses", "gemini"])
def test_a_long_prefix_is_cached_by_itself(raw, fake_model, name):
    for ending in "ab":
        raw.post(name, "prefix " * 1000 + ending)
    cold, warm = (exchange.answer.usage for exchange in fake_model.journal)
    assert (cold.cache_read, warm.cache_write) == (0, 0)
    assert 1024 <= cold.cache_write == warm.cache_read <= warm.input
