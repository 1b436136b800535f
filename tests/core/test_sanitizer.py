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


PIECES = [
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
