"""What a secret looks like, as RE2 patterns over bytes. Group 1 of each is what gets replaced.

Invariant: a group that starts inside a JSON string ends inside it, so JSON stays valid. In JSON a
closing quote is always followed by white space or one of `,:]}`, and the patterns rely on that.
"""

import binascii
import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from qarig.core.sanitize.innocent import (
    REFERENCE,
    is_code,
    is_innocent,
    is_scored,
    looks_like_credential,
)

REDACTED = "[REDACTED]"
MARK = REDACTED.encode()

Span = tuple[int, int, bytes]
"""Start, end and replacement."""
Decide = Callable[[bytes, int, int], Span | None]


def hide(data: bytes, start: int, end: int) -> Span | None:
    return start, end, MARK


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: str
    decide: Decide = hide


_COLOUR = r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033)\[[0-9;]*m"
# RE2 has no lookbehind, and `\b` would miss a key right after `\n` in JSON or after a colour code.
BOUNDARY = rf"(?:^|[^A-Za-z0-9]|\\[nrtbf]|\\u[0-9a-fA-F]{{4}}|%[0-9a-fA-F]{{2}}|{_COLOUR})"
_PAINT = rf"(?:{_COLOUR})*"
_INDENT = rf"(?:[ \t<>*-]|{_COLOUR})*"

_PASSWORD = r"(?i:pass(?:word|wd|phrase)s?)"
_KEY_KINDS = "api access secret private master signing encryption account subscription license auth"
_WORDS = [
    *("secret", "secrets", "token", "credential", "credentials", "authorization", "cookie"),
    *(f"{kind}[_-]?[Kk]eys?" for kind in _KEY_KINDS.split()),
]
_CAMEL = "|".join(word[0].upper() + word[1:] for word in _WORDS)
_SUFFIX = r"(?:[_-]?[0-9]+|[_-](?i:value|hash|base|confirm|confirmation|prod|dev|test|b64))?"
_WORD = rf"(?i:{'|'.join(_WORDS)})"
_TAIL = rf"{_PASSWORD}|[a-z0-9](?:{_CAMEL})|[A-Z0-9]_(?:KEY|PASS|PWD)|_(?:pass|pwd)"
# The last word segment decides, so `access_token` is secret and `max_tokens` is not.
_NAME = rf"(?:{BOUNDARY}(?:{_WORD}|[Pp]wd)|{_TAIL}){_SUFFIX}"
_WHOLE_NAME = rf"(?:(?:[\w.-]*[_.-])?{_WORD}|[\w.-]*(?:{_TAIL})){_SUFFIX}"
SECRET_NAME = rf"(?:^|.*[^A-Za-z0-9]){_WHOLE_NAME}"
NUMERIC_SECRET_NAME = rf".*{_PASSWORD}"

_HEADER = r"(?i:authorization|cookie|x-[a-z-]*(?:key|token|secret)|api-key)"
_SIGNED = r"(?i:key|sig|signature|x-(?:amz|goog)-(?:signature|credential)|awsaccesskeyid)"
_AMPERSAND = r"(?:[?&]|&amp;|\\u0026)"
_INNER_QUOTE = r'"[^,:\]}\s\\]'
_ESCAPE = r"\\[^nr\r\n]"
_STRING = r'(?:[^"\\\r\n]|\\[^\r\n])'
_NESTED_STRING = r'(?:[^"\\\r\n]|\\\\\\"|\\\\\\\\|\\[^"\r\n])'
_SINGLE_STRING = rf"""(?:[^'"\\\r\n]|\\[^\r\n]|{_INNER_QUOTE})"""
_REST = rf'(?:[^"\\\r\n]|{_ESCAPE}|{_INNER_QUOTE})'
_BARE = r"""[^\s"'\\&;,)\x1b]"""
_ASSIGN = r"""(?:\\*["'])?[ \t]*(?:=>|[=:])[ \t]*[bru]?"""

_VENDOR_PREFIXES = (
    r"sk-|AIza|ya29\.|GOCSPX-|hf_|gsk_|xai-|gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|cbt)-"
    r"|xox[abeoprs]-|xapp-|[sr]k_(?:live|test)_|whsec_|npm_|pypi-"
)
_PEM_GAP = r"(?:\s|\\+[nr])"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
_PEM_OPEN = (
    r"-----BEGIN [A-Z0-9 ]+-----"
    rf"(?:{_PEM_GAP}*(?:{_BASE64}{{16,}}|(?:Proc-Type|DEK-Info|Version): [\w,. -]+))*"
)
_PEM_LAST = rf"(?:{_PEM_GAP}*{_BASE64}+)"
_BLOCK_HEAD = rf"{_INDENT}{_WHOLE_NAME}:[ \t]*[|>][0-9+-]*[ \t]*\r?\n"
_NO_VALUE = re.compile(rb"(?i)(?:null|none|nil|true|false|undefined|[|>][0-9+-]*|[\[\]{}]+|\*+),?")
_KEY_SHAPE = rf"(?:{_VENDOR_PREFIXES})[\w-]{{20,}}|A[KS]IA[A-Z0-9]{{16,}}"
_JWT = r"eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*"
# A match costs a hundred times what a scanned byte does, so the pattern itself passes over prose.
_NO_WORD = r"[\w.~+/=-]*[0-9][\w.~+/=-]*|[\w.~+/=-]{24,}"
_NAME_BACKWARDS = re.compile(rb"(?:['\"][bru](?=[ =]))?\W*([\w.-]*?)(?:[nt]\\|[^\w.-]|$)")
_STANDARD = re.compile(rb"(?i)(?:oauth ?2|rfc-?\d+|base64|[hre]s256)[a-z.-]*")
_LINE = re.compile(rb"([ \t]*)([^\r\n]*)\r?\n?")


def _if_value(data: bytes, start: int, end: int) -> Span | None:
    value = data[start:end].rstrip()
    return None if _NO_VALUE.fullmatch(value) else (start, start + len(value), MARK)


def _if_unquoted(data: bytes, start: int, end: int) -> Span | None:
    """The quoted rules keep a value's quotes; this one takes over for what they leave."""
    quote = data[start : start + 1]
    if quote in (b'"', b"'") and data.find(quote, start + 1, end) > 0:
        closing = data.rindex(quote, start + 1, end)
        return (start + 1, closing, MARK) if closing > start + 1 else None
    return _if_value(data, start, end)


def _if_credential(data: bytes, start: int, end: int) -> Span | None:
    return (start, end, MARK) if looks_like_credential(data[start:end]) else None


def _if_bearer(data: bytes, start: int, end: int) -> Span | None:
    return None if _STANDARD.fullmatch(data, start, end) else _if_credential(data, start, end)


def _if_basic(data: bytes, start: int, end: int) -> Span | None:
    """It is `user:password` in base64, or too long and mixed for a word."""
    value = data[start:end]
    letters = re.sub(rb"[^A-Za-z0-9+/]", b"", value)
    decoded = binascii.a2b_base64(letters[: len(letters) // 4 * 4])
    if re.fullmatch(rb"[ -~]{2,}:[ -~]+", decoded):
        return start, end, MARK
    return _if_credential(data, start, end) if len(value) >= 16 and not value.islower() else None


def _if_key_in_entities(data: bytes, start: int, end: int) -> Span | None:
    text = html.unescape(data[start:end].decode())
    return (start, end, MARK) if re.search(rf"\b(?:{_KEY_SHAPE}|{_JWT})", text[:4096]) else None


def _named(name: str, pattern: str, decide: Decide = hide) -> Rule:
    """A rule for a value that only its field's name makes a secret."""

    def unless_innocent(data: bytes, start: int, end: int) -> Span | None:
        if not (span := decide(data, start, end)):
            return None
        start, end, _ = span
        before = data[max(0, start - 80) : start]
        field = _NAME_BACKWARDS.match(before[::-1])
        key = field[1][::-1].decode() if field else ""
        scored = key == "token" and is_scored(data, start, end)
        if is_innocent(key, data[start:end], scored=scored):
            return None
        bare = not before.endswith((b'"', b"'"))
        return None if bare and is_code(data[start : start + 200].splitlines()[0]) else span

    return Rule(name, pattern, unless_innocent)


def _as_json_string(data: bytes, start: int, end: int) -> Span | None:
    return start, end, b'"' + MARK + b'"'


def _block_scalar(data: bytes, start: int, end: int) -> Span | None:
    """A YAML block goes on while its lines are indented as deep as the first."""
    position = last = end
    for line in _LINE.finditer(data, end):
        if position > end and line[2] and len(line[1]) < end - start:
            break
        position = line.end()
        last = line.end(2) if line[2] else last
    return (end, last, MARK) if last > end else None


SECRET_RULES = (
    Rule("vendor key", rf"{BOUNDARY}({_KEY_SHAPE})"),
    Rule("key in entities", r"([\w.-]*(?:&#[xX]?[0-9a-fA-F]{1,7};[\w.-]*)+)", _if_key_in_entities),
    Rule("webhook", r"hooks\.slack\.com/services/([\w/]{20,})"),
    Rule("jwt", rf"{BOUNDARY}({_JWT})"),
    Rule(
        "pem",
        rf"({_PEM_OPEN}(?:{_PEM_LAST}?{_PEM_GAP}*-----END [A-Z0-9 ]+-----)?)",
    ),
    Rule("pem cut short", rf'(?m)({_PEM_OPEN}{_PEM_LAST})(?:\r?$|")'),
    _named(
        "header", rf"{BOUNDARY}{_HEADER}{_PAINT}:[ \t]*({REFERENCE}'|[^\s\"'\\]{_REST}*)", _if_value
    ),
    Rule("header pair", rf"""\(b?['"]{_HEADER}['"], ?b?'({_SINGLE_STRING}+)"""),
    Rule("bearer", rf"{BOUNDARY}(?i:bearer) +({_NO_WORD})", _if_bearer),
    Rule("basic", rf"{BOUNDARY}(?i:basic) +([\w.~+/=-]+)", _if_basic),
    Rule("url password", r"""(?:://|:\\/\\/)[^\s/:@"'\\]*:([^\s/"\\]+)@"""),
    Rule("url password with slash", r"""://[\w.-]*:([0-9]*[A-Za-z+][^\s@"'\\]*)@"""),
    Rule("url token", r"://([\w.~%-]{16,})(?::[^\s/@\"]*)?@", _if_credential),
    Rule("query", rf"""{_AMPERSAND}{_SIGNED}=([^\s&#"'\\<>]+)"""),
    _named("json field", rf'{_NAME}"\s*:\s*"({_STRING}+)'),
    Rule("json list", rf'{_NAME}"\s*:\s*\[\s*"({_STRING}*(?:"[ \t]*,[ \t]*"{_STRING}*)*)'),
    Rule("json number", rf'{_PASSWORD}"\s*:\s*(-?[0-9][0-9.eE+-]*)', _as_json_string),
    _named("quoted", rf'{_NAME}{_ASSIGN}"((?:[^,:\]}}\s"\\]|\\[^\r\n]){_STRING}*)'),
    _named("nested quoted", rf'{_NAME}{_ASSIGN}\\"({_NESTED_STRING}+)'),
    _named("single quoted", rf"{_NAME}(?:\\*['\"][ \t]*:|'?[ \t]*=>?)[ \t]*b?'({_SINGLE_STRING}+)"),
    _named("assignment", rf"{_NAME}{_PAINT}={_PAINT}([^=\s\"'\\&;,)\x1b]{_BARE}*)", _if_value),
    _named("flag", rf"(?:^|\s)--{_WHOLE_NAME} +([^-\s\"'\\]{_BARE}*)", _if_credential),
    _named("prose", rf"{_NAME}{_PAINT}(?::| =) *{_PAINT}'?({_BARE}+)", _if_credential),
    _named(
        "line",
        rf"(?m)^{_INDENT}{_WHOLE_NAME}{_PAINT}(?::[ \t]+|[ \t]+=[ \t]*)([^\s=][^\r\n]*)",
        _if_unquoted,
    ),
    _named(
        "env line",
        rf"""(?m)^[ \t]*(?:export )?{_WHOLE_NAME}=[ \t]*("[^"\r\n]*"|'[^'\r\n]*'|[^\s=]\S*)""",
        _if_unquoted,
    ),
    _named(
        "line in a string",
        rf"""(?:\\n|"){_INDENT}{_WHOLE_NAME}: +([^\s"\\]{_REST}*)""",
        _if_unquoted,
    ),
    Rule("yaml block", rf"(?m)^{_BLOCK_HEAD}([ \t]+)", _block_scalar),
)

SHAPES = {"vendor key", "key in entities", "jwt", "pem"}
"""The rules that know a credential by its shape alone."""
SPLIT_RULES = tuple(
    rule
    for rule in SECRET_RULES
    if rule.name in {*SHAPES, "webhook", "bearer", "url password", "json field", "nested quoted"}
)
"""Those for joined pieces. A rule that takes the rest of the line would take all later pieces."""

UNFINISHED = (
    rf"(?m)(?:{_PEM_OPEN}{_PEM_LAST}?{_PEM_GAP}*"
    rf'|{_NAME}"\s*(?::\s*(?:\[\s*)?)?'
    r'|(?:^[ \t]+"(?:token|logprob)": [^\n]*,\r?\n)+'
    rf"|^{_BLOCK_HEAD}(?:(?:[ \t][^\n]*|\r)?\n)*)\z"
)
"""The start of a secret that goes on in a later line, so a stream must hold it back."""
