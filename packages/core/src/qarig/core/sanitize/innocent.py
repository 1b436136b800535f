"""What stands behind a secret name and is still no secret: a model's token, code, a reference."""

import re

REFERENCE = (
    r"(?:(?:[Bb]earer|[Bb]asic|[Tt]oken) )?"
    r"(?:\$[A-Z]+(?:_[A-Z0-9]+)*|\$\{\w+\}|\$?\{\{ ?[\w.]+ ?\}\}|\{[A-Za-z_.]+\}|<[A-Za-z _-]+>)"
)
"""A value that only says where the secret goes, such as `Bearer $API_KEY`."""

_ORDINARY = {
    "token": "eos bos eot eod pad padding unk sep cls mask stop start end special image audio video"
    " think per first last next prev previous current cur new input output predicted sampled"
    " decoded draft page continuation",
    "key": "primary foreign sort partition range row unique composite cache lookup group routing"
    " idempotency public index object field id dict map memory input output state",
    "pass": "first second third last next final single multi one two forward backward render per"
    " num n test tests must should all did",
}
_ORDINARY_NAME = re.compile(
    "|".join(
        rf"(?:^|_)(?:{'|'.join(words.split())})_{last}(?:_?\d+)?$"
        for last, words in _ORDINARY.items()
    )
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|-")
_REFERENCE = re.compile(rf"{REFERENCE}['\"]?".encode())
_MODEL_TOKEN = re.compile(
    rb"(?: |\xc4\xa0|\xe2\x96\x81|##|\\[nt]|\\u[0-9a-f]{4})+[A-Za-z]{0,15}|[A-Z][a-z]{0,11}"
    rb"|[^A-Za-z0-9]{1,15}|<[^\s<>]{1,30}>|\[[A-Z]+\]|token|[a-z_]{2,12}\.[a-z_]{2,12}"
)
_SCORE = rb"(?i:log_?prob(?:ability)?|prob|bytes|token_?id)"
_SCORE_AFTER = re.compile(rb"""\\*["'],\s*\\*["']?%s\\*["']?[:=]""" % _SCORE)
_SCORE_BEFORE = re.compile(rb"""%s\\*["']?[:=] ?[-+.\deE]+,\s*\W*token\W*\Z""" % _SCORE)
_EXPRESSION = re.compile(
    rb"(?:[A-Z][A-Za-z]++ = )?(?:await |new |yield |\$)?(?:[A-Za-z_]++\d*+(?:\.|->|::))*+"
    rb"(?:b64\w++|[A-Za-z_]++\d*+)(?:\(.*\)|\[.*\])(?:$|[\s,;.)\\\"])"
    rb"|(?:self|this|cls|os|process|settings|config|args|options|request|ctx|env)\.[A-Za-z_./]++"
    rb"(?:$|[\s,;)])"
    rb"|(?:str|string|bytes|int|bool|String|SecretStr|Token)(?: \| None)?(?: = None)?(?:$|[,;)])"
    rb"|[a-z_]*(?:token|_key|_secret|_password)[,)]"
)
_LITERAL = re.compile(rb"""(["'])(.*?)\\?\1""")
_LOOKED_UP = re.compile(rb"[A-Z]+(?:_[A-Z0-9]+)+|(?i:[a-z_-]*(?:token|key|authorization))|\W?")


def looks_like_credential(value: bytes) -> bool:
    """Long enough, and a mix of letters and digits that prose does not have."""
    mixed = re.search(rb"[0-9]", value) and re.search(rb"[A-Za-z]", value)
    return bool(len(value) >= 7 and mixed) or (len(value) >= 24 and not value.islower())


def is_innocent(name: str, value: bytes, *, scored: bool = False) -> bool:
    """`scored` says that a probability stands beside the field, as in logprobs."""
    if _REFERENCE.fullmatch(value):
        return True
    name = _WORD_BREAK.sub("_", name.rpartition(".")[2]).lower()
    if name == "credentials":  # the option of `fetch`
        return value in (b"include", b"omit", b"same-origin")
    if _ORDINARY_NAME.search(name) or (scored and name == "token"):
        return len(value) < 16 or value.startswith(b"<") or not looks_like_credential(value)
    return name == "token" and _MODEL_TOKEN.fullmatch(value) is not None


def is_scored(data: bytes, start: int, end: int) -> bool:
    """Whether the field next to the value at this place is a token's probability."""
    return bool(
        _SCORE_AFTER.match(data, end) or _SCORE_BEFORE.search(data, max(0, start - 80), start)
    )


def is_code(line: bytes) -> bool:
    """A call, a lookup, a variable or a type, with no string in it that could be the secret."""
    found = _EXPRESSION.match(line)
    return found is not None and all(
        _LOOKED_UP.fullmatch(text) for _, text in _LITERAL.findall(found[0])
    )
