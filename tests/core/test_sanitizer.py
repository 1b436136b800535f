import base64
import json
import logging
import random
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qarig.core import REDACTED, Sanitizer, SanitizingFilter, UsageError, assert_never_logged

SECRET = 'p4ss/w+rd "é" & more'
TAIL = "Zq7" * 12
PEM = f"-----BEGIN RSA PRIVATE KEY-----\n{TAIL}\n{TAIL}\nZq7=\n-----END RSA PRIVATE KEY-----"
PREFIXES = "sk- sk-ant-api03- AIza hf_ gsk_ xai- ghp_ github_pat_ glpat- xoxb- sk_live_ npm_ pypi-"
HIDDEN = [
    *(f"key {prefix}{TAIL}." for prefix in PREFIXES.split()),
    "AKIA" + "ZQ7X" * 4,
    f"eyJ{TAIL}.eyJ{TAIL}.{TAIL}",
    f"\x1b[31msk-{TAIL}\x1b[0m",
    f"密钥sk-{TAIL}是",
    json.dumps(f"line\nsk-{TAIL}"),
    PEM,
    PEM[: PEM.index("=")],
    json.dumps(PEM),
    "Authorization: Bearer Zq7",
    "> x-api-key: Zq7",
    "curl -H 'Cookie: a=Zq7; b=Zq7'",
    'Set-Cookie: id="Zq7", x=Zq7; Path=/',
    "[(b'authorization', b'Basic Zq7')]",
    "postgresql://app:Zq7@Zq7@db:5432/app",
    "postgresql://app:a/Zq7@db/app",
    "redis://:Zq7@cache",
    f"https://{TAIL}@example.test/repo",
    "host=db password=Zq7 user=app",
    "Server=db;Pwd=Zq7;",
    "/v1?key=Zq7&x=1",
    "/f?X-Amz-Signature=Zq7&sig=Zq7&access_token=Zq7",
    "OPENAI_API_KEY=Zq7&Zq7",
    'export DB_PASSWORD="a Zq7"',
    "PGPASSWORD='a Zq7' psql",
    "STRIPE_KEY=Zq7",
    '{"clientSecret": "a \\"Zq7\\""}',
    '{"password":\n  "Zq7"}',
    '{"api_keys": ["Zq7", "Zq7"]}',
    json.dumps(json.dumps({"refresh_token": "Zq7"})),
    "{'token': 'Zq7'}",
    "db:\n  password: Zq7 Zq7\n  host: x",
    "secret: |\n  Zq7\n  Zq7\nother: 1",
    json.dumps("db:\n  password: Zq7"),
    "the login failed with password: Zq7Zq7Zq7",
    "run --api-key Zq7Zq7Zq7",
    "Basic " + base64.b64encode(b"ada:\x20\x20ff\xae\xff").decode() + "Zq7Zq7",
    'password = os.getenv("DB_PASSWORD", "Zq7")',
    "password = SecretStr('Zq7')",
    "password=$Zq7",
    "password=(Zq7)",
    "password: Zq7.next",
    f"next_token={TAIL} CACHE_KEY={TAIL}",
    f'{{"token": "{TAIL}", "logprob": 0}}',
    "curl -H 'x-api-key: $API_KEY' -H 'cookie: Zq7'",
    "API_KEY=${API_KEY:-Zq7}",
    f"sk&#45;{TAIL}",
    "at /home/Zq7/app/main.py",
    "in /Users/Zq7",
    "file:///tmp/pytest-of-Zq7/x.log",
    r"C:\Users\Zq7 Zq7\app\main.py",
    json.dumps(r"C:\Users\Zq7\main.py"),
]
KEPT = [
    '{"max_tokens": 5, "input_tokens": 7, "session_id": "abc", "token_count": 3, "key": "name"}',
    "max_tokens=100 tokenizer=gpt2 key=value secretary=Ann",
    "risk-adjusted-returns-of-the-whole-portfolio",
    "os.environ and .github/workflows",
    "GET /home/feed HTTP/1.1 and https://example.test/home/alice/tmp/x",
    "123e4567-e89b-42d3-a456-426614174000 " + "ab12" * 16 + " 12345678901234567890",
    "SyntaxError: Unexpected token: identifier",
    "if token == other: pass",
    '{"password": null, "token": ""}',
    "ssh://git@example.test/repo http://example.test:8080/a@b",
    json.dumps("Q:\nWhy?\nA:\nBecause."),
    "Basic authentication is off. A bearer token is needed.",
    '{"logprobs":{"content":[{"token":"The"},{"token":" cat"},{"token":"."}]}}',
    '{"token": "x86", "logprob": -0.1, "bytes": [120]}',
    json.dumps([{"logprob": -1.5, "token": "of"}, {"token": "42", "logprob": 0}], indent=2),
    json.dumps(json.dumps({"token": "ing", "logprob": -2})),
    "TopLogprob(token='the', bytes=[116], logprob=-0.2)",
    '{"eos_token": "</s>", "pad_token": "[PAD]", "bosToken": "<|begin_of_text|>"}',
    "stop_token: END\nms_per_token=12.5 time_to_first_token=0.3s",
    "token = lexer.next()",
    "self.token = token\ntoken = stream.current\ntoken: Token = lexer.next()",
    "api_key: os.environ/OPENAI_API_KEY",
    'fetch(url, {credentials: "include"})',
    "    token = tokens[i + 1]",
    "token = await get_token(user1)",
    'api_key = os.environ["OPENAI_API_KEY"]',
    "client = OpenAI(api_key=api_key, token=self.token)",
    "const c = new Client({ apiKey: config.openaiApiKeyForProduction })",
    "    password: str | None = None",
    json.dumps("import x\ntoken = scanner2.peek()\n"),
    "Basic python3 knowledge, basic utf8mb4 support and Bearer OAuth2 flows",
    "PRIMARY_KEY=id first_pass=12 SORT_KEY=created_at",
    'curl -H "authorization: Bearer $QA_API_KEY" -H "api-key: ${KEY}" -H \'x-api-key: $KEY\' -d x',
    "OPENAI_API_KEY=<your-key>",
    'headers = {"Authorization": f"Bearer {key}"}',
]


@pytest.fixture(scope="module")
def sanitizer():
    return Sanitizer(
        secrets=[SECRET, "two\nlines"], forbidden_terms=[".env", "hidden tests", ".git"]
    )


@pytest.mark.parametrize("text", HIDDEN)
def test_hides(sanitizer, text):
    safe = sanitizer.redact(text)
    assert "zq7" not in safe.lower()
    assert safe.count("\n") == text.count("\n")
    assert sanitizer.redact(safe) == safe


@pytest.mark.parametrize("text", KEPT)
def test_leaves_alone(sanitizer, text):
    assert sanitizer.redact(text) == text


def test_what_follows_a_secret_stays(sanitizer):
    assert sanitizer.redact(PEM[:70] + "\nthe next line\n").endswith("\nthe next line\n")
    assert (
        sanitizer.redact("a:\n  secret: |\n    x\n  b: 1\n")
        == f"a:\n  secret: |\n    {REDACTED}\n  b: 1\n"
    )
    assert sanitizer.redact("see .env, and Hidden Tests") == f"see {REDACTED}, and {REDACTED}"


@pytest.mark.parametrize(
    "encode",
    [
        json.dumps,
        lambda s: json.dumps(json.dumps(s, ensure_ascii=False)),
        lambda s: json.dumps(s).replace("/", "\\/"),
        quote,
        quote_plus,
        lambda s: quote(s, safe="").lower(),
        *(lambda s, n=n: base64.b64encode(b"x" * n + s.encode() + b"y").decode() for n in range(3)),
        lambda s: "".join(f"&#{ord(c)};" for c in s),
        lambda s: "".join(f"&#X{ord(c):04x};" if n % 2 else c for n, c in enumerate(s)),
        lambda s: base64.urlsafe_b64encode(s.encode()).decode(),
    ],
)
def test_registered_secrets_in_every_encoding(sanitizer, encode):
    assert len(sanitizer.redact(encode(SECRET)).replace(REDACTED, "")) < 12


def test_bytes_and_surrogates_survive(sanitizer):
    assert (
        sanitizer.redact_bytes(b"\xff\xfe sk-" + TAIL.encode()) == b"\xff\xfe " + REDACTED.encode()
    )
    assert sanitizer.redact(f"\ud800 sk-{TAIL}") == f"\ud800 {REDACTED}"


def test_it_redacts_before_it_cuts_and_says_how_much():
    sanitizer = Sanitizer(max_string=60, max_items=5)
    assert sanitizer.text("x" * 45 + f" sk-{TAIL}") == "x" * 45 + f" {REDACTED}"
    assert sanitizer.text("x" * 100) == "x" * 38 + "… [cut 62 characters]"
    assert sanitizer.value(list(range(9))) == [0, 1, 2, 3, "[cut 5 items]"]


def test_values_keys_paths_and_cycles(tmp_path):
    sanitizer, loop = Sanitizer(secrets=[SECRET], root=tmp_path), []
    loop.append(loop)
    data = {
        SECRET: 1,
        f"sk-{TAIL}": 2,
        "apiKey": {"value": "x"},
        "headers": [("Authorization", b"x")],
        "input_tokens": 3,
        "file": tmp_path / "logs" / "a.txt",
        "outside": Path("/etc/hosts"),
        "text": f"in {tmp_path}/logs/a.txt",
        "loop": loop,
        "odd": float("nan"),
    }
    safe = sanitizer.value(data)
    assert list(safe.values())[:5] == [1, 2, {"value": REDACTED}, [["Authorization", REDACTED]], 3]
    assert (safe["file"]["name"], safe["file"]["path"]) == ("a.txt", "logs/a.txt")
    assert (safe["outside"]["path"], safe["text"]) == (None, "in ./logs/a.txt")
    assert "Zq7" not in json.dumps(safe, allow_nan=False)
    assert sanitizer.value(safe) == safe


KEY = "Zq7madeUpKey/Wx9+Lm3Pv8Rt2Nc6Hy4Bd0Fs5Jk1Ga"


def pieces_of(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def chunk(text, index=0):
    return {"id": "c1", "choices": [{"delta": {"content": text}, "index": index}]}


def sse(events, end="\n\n"):
    return "".join(f"data: {json.dumps(event)}{end}" for event in events)


def streamed(sanitizer, text, size):
    stream = sanitizer.stream()
    return (b"".join(map(stream.feed, pieces_of(text.encode(), size))) + stream.close()).decode()


STREAMS = {
    "chat": lambda texts: sse(map(chunk, texts)),
    "crlf and pings": lambda texts: sse(map(chunk, texts), "\r\n\r\n: ping\r\n\r\n"),
    "two choices": lambda texts: sse(c for t in texts for c in (chunk(t), chunk("-", 1))),
    "messages": lambda texts: "".join(f"event: d\n{sse([{'delta': {'text': t}}])}" for t in texts),
    "plain": lambda texts: "".join(f"data: {text}\n\n" for text in texts),
    "json lines": lambda texts: "\n".join(
        json.dumps({"response": t, "done": False}) for t in texts
    ),
    "in a string": lambda texts: json.dumps({"body": sse(map(chunk, texts))}),
}
LISTS = {
    "texts": list,
    "objects": lambda texts: list(map(chunk, texts)),
    "json": lambda texts: [json.dumps(chunk(text)) for text in texts],
    "events": lambda texts: [f"event: d\n{sse([chunk(text)], '')}" for text in texts],
    "logprobs": lambda texts: [{"token": text, "logprob": -1} for text in texts],
}


def leaves(value):
    if isinstance(value, dict | list):
        return "".join(map(leaves, value.values() if isinstance(value, dict) else value))
    return str(value)


@pytest.mark.parametrize("shape", [*STREAMS, *LISTS])
@pytest.mark.parametrize("secret", [KEY, f"sk-{TAIL}"])
@pytest.mark.parametrize("size", [1, 3, 7, 30])
def test_a_secret_that_is_split_over_events(shape, secret, size):
    sanitizer, make = Sanitizer(secrets=[KEY]), (STREAMS | LISTS)[shape]
    parts = pieces_of(secret, size)
    given = make(["it is ", *parts, " now"])
    assert sanitizer.value(given) == make(["it is ", *[REDACTED] * len(parts), " now"])
    assert sanitizer.value(sanitizer.value(given)) == sanitizer.value(given)
    innocent = make(pieces_of("nothing secret is in this sentence", size))
    assert sanitizer.value(innocent) == innocent
    if shape in STREAMS:
        assert streamed(sanitizer, given, 50) == sanitizer.redact(given)
        assert sanitizer.leaks(given, shapes=True)


def test_events_that_arrive_in_chunks_of_bytes():
    text = sse(map(chunk, pieces_of(KEY, 9)))
    for size in range(5, 90, 7):
        safe = Sanitizer(secrets=[KEY]).value(pieces_of(text.encode(), size))
        assert not any(part in "".join(safe) for part in pieces_of(KEY, 9))


def test_a_long_stream_of_events_is_released_in_parts():
    sanitizer = Sanitizer(secrets=[KEY])
    text = sse(map(chunk, [*pieces_of(KEY, 5), " "])) * 2500
    assert sanitizer.stream().feed(text.encode())
    assert streamed(sanitizer, text, 60_000) == sanitizer.redact(text)
    assert "Zq7" not in sanitizer.redact(text)


def test_one_split_secret_is_found_anywhere_in_a_long_stream():
    sanitizer, parts = Sanitizer(secrets=[KEY]), pieces_of(KEY, 1)
    filler = chunk("word " * 200)
    half = len(sse(map(chunk, parts))) // 2
    # The search joins the events of each 256 KiB, so one of these secrets lies in two blocks.
    for before in (0, ((256 << 10) - half) // len(sse([filler])), 600):
        text = sse([*[filler] * before, *map(chunk, parts), filler])
        assert sanitizer.redact(text).count(REDACTED) == len(parts)


def test_odd_lines_among_the_events_never_let_a_split_secret_through():
    sanitizer, rng, leaking = Sanitizer(secrets=[KEY]), random.Random(1), 0
    notes = [{"note": note} for note in ("", "done", "data:image/png", "data: {", 'data: {"a":1}')]
    for _ in range(500):
        lines = [
            rng.choice(["data: ", "data:", "INFO data: ", ""])
            + json.dumps(chunk(part) | rng.choice([{}, {"done": False}, *notes]))
            for part in pieces_of(KEY, rng.randint(12, 40))
        ]
        leaking += bool(sanitizer.leaks(text := "\n".join(lines)))
        assert not sanitizer.leaks(sanitizer.redact(text)), text
    assert leaking > 100


@pytest.mark.parametrize("wrap", ["\n", "\r\n", "\n    ", "\\n"])
@pytest.mark.parametrize("width", [20, 64, 76])
def test_wrapped_base64_at_every_offset(wrap, width):
    sanitizer = Sanitizer(secrets=[KEY])
    for offset in range(60):
        coded = base64.b64encode(bytes(offset) + KEY.encode() + bytes(9)).decode()
        text = wrap.join(pieces_of(coded, width))
        safe = sanitizer.redact(text)
        assert len(safe.replace(REDACTED, "").replace(wrap, "")) <= len(coded) - 56
        assert streamed(sanitizer, text, 7) == safe


@pytest.mark.parametrize("secret", [KEY, f"sk-{TAIL}"])
def test_a_key_at_every_offset_around_each_cut(secret):
    sanitizer = Sanitizer(secrets=[KEY], max_string=100, max_items=20)
    for offset in range(130):
        text = f"{'.' * offset} {secret} {'.' * 100}"
        cut = [text, {text: 1}, [text], ValueError(text), pieces_of(text, 3), text.encode()]
        safe = sanitizer.value(cut)
        assert not {"Zq7", "sk-"} & {leaves(safe)[n : n + 3] for n in range(len(leaves(safe)))}
        assert "Zq7" not in json.dumps(safe)
        assert safe[0].count("[") == safe[0].count("]")


def test_basic_credentials_without_a_digit(sanitizer):
    assert sanitizer.redact("sent Basic dXNlcjpwYXNz") == f"sent Basic {REDACTED}"


def test_lines_that_only_begin_like_a_secret_in_base64_are_released():
    lines = (base64.b64encode(KEY.encode())[:1] * 30 + b"\n") * 100
    assert len(Sanitizer(secrets=[KEY]).stream().feed(lines)) == len(lines) - 31


def test_json_is_cut_between_its_strings():
    history = json.dumps([{"role": "user", "content": f"message number {n}"} for n in range(30)])
    for limit in range(80, 200):
        assert Sanitizer(max_string=limit).text(history).count('"') % 2 == 0


def test_innocent_fields_of_values(sanitizer):
    schema = {"type": "string", "description": "The user's password"}
    value = {
        "logprobs": [{"token": "of", "logprob": -1}, {"token": {"text": "a", "logprob": 0}}],
        "eos_token": "</s>",
        "tool": {"properties": {"password": schema}, "required": ["password", "name"]},
        "headers": [["authorization", "Bearer $API_KEY"]],
    }
    assert sanitizer.value(value) == value
    assert sanitizer.value({"password": schema | {"default": "x"}})["password"]["default"] != "x"


PIECES = [
    *(sse([chunk(part)]) for part in pieces_of(SECRET, 11)),
    *HIDDEN,
    *KEPT,
    SECRET,
    "two\nlines",
    ".env",
    "password",
    "token",
    "=",
    ": ",
    *"\"'\\\n,[] é",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=7) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=8,
)
SEEDED = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@SEEDED
@given(VALUES, st.sampled_from([None, 1]), st.booleans())
def test_json_stays_valid(sanitizer, value, indent, ascii_only):
    safe = sanitizer.redact(json.dumps(value, indent=indent, ensure_ascii=ascii_only))
    json.loads(safe)
    assert sanitizer.redact(safe) == safe


@SEEDED
@given(VALUES)
def test_twice_is_once_with_cuts(value):
    sanitizer = Sanitizer(max_string=50, max_items=3)
    once = sanitizer.value(value)
    assert sanitizer.value(once) == once


@SEEDED
@given(TEXTS, st.integers(1, 9))
def test_a_stream_cut_anywhere_gives_the_same(sanitizer, text, size):
    data, stream = text.encode(), sanitizer.stream()
    pieces = [stream.feed(data[start : start + size]) for start in range(0, len(data), size)]
    assert b"".join(pieces) + stream.close() == sanitizer.redact_bytes(data)


def test_an_endless_line_is_released_in_parts_without_a_leak(sanitizer):
    stream, rng, released = sanitizer.stream(), random.Random(1), b""
    for _ in range(3000):
        released += stream.feed(b"x" * rng.randrange(6000) + f" sk-{TAIL} ".encode())
    assert released
    assert b"Zq7" not in released + stream.close()


def test_a_short_secret_is_refused():
    with pytest.raises(UsageError, match="at least 4"):
        Sanitizer(secrets=["ab"])


def test_the_logging_filter_and_the_assertion(caplog):
    logger = logging.getLogger("qarig.test")
    with pytest.raises(AssertionError, match=r"qarig\.test") as raised, assert_never_logged(SECRET):
        logger.error("sent %s", quote(SECRET))
    assert "p4ss" not in str(raised.value)
    caplog.clear()
    caplog.handler.addFilter(cleaner := SanitizingFilter(Sanitizer(secrets=[SECRET])))
    try:
        logger.error("sent %s", SECRET, exc_info=ValueError(SECRET), extra={"api_key": "x"})
    finally:
        caplog.handler.removeFilter(cleaner)
    assert caplog.text.count(REDACTED) == 2
    assert caplog.records[0].api_key == REDACTED
