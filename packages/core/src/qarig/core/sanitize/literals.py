"""Rules for exact values: registered secrets in each encoding, and forbidden terms."""

import base64
import html
import json
import re
from collections.abc import Iterable

from qarig.core.sanitize.rules import BOUNDARY, Rule

_SHORTEST_FRAGMENT = 8
_BASE64_SIGNS = {
    "+": "(?:[+-]|%2[bB]|&#(?:43|x2[bB]);)",
    "/": r"(?:[/_]|\\/|%2[fF]|&#(?:47|x2[fF]);)",
}
_WRAP = r"(?:\s|\\+[nr]|%0[aAdD]|&#(?:1[03]|x[aAdD]);)*"


def encode(text: str) -> bytes:
    """UTF-8 that keeps lone surrogates, so that any `str` survives the round trip."""
    return text.encode("utf-8", "surrogatepass")


def literal(text: str) -> str:
    return "".join(chr(b) if bytes([b]).isalnum() else f"\\x{b:02x}" for b in encode(text))


def _spellings(char: str) -> str:
    """One character as itself, or escaped for JSON, Python, a URL or HTML."""
    percent = "".join(f"%(?:25)?(?i:{byte:02x})" for byte in encode(char))
    entity = f"&(?:amp;)?#(?:0*{ord(char)}|(?i:x0*{ord(char):x}));?"
    if char.isascii() and char.isalnum():
        return f"(?:{char}|{percent}|{entity})"
    units = char.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    in_json = json.dumps(char)[1:-1]
    plain = {char, in_json, json.dumps(in_json)[1:-1], html.escape(char), ascii(char)[1:-1]}
    plain |= {"/": {"\\/"}, "'": {"\\'", "&apos;"}, " ": {"+"}}.get(char, set())
    forms = [literal(form) for form in sorted(plain, key=lambda form: (-len(form), form))]
    escaped = "".join(rf"\\u(?i:{unit})" for unit in units)
    return f"(?:{'|'.join([percent, entity, escaped, *forms])})"


def base64_cores(secret: str) -> Iterable[str]:
    """The base64 characters that the secret alone decides, at each of the three alignments."""
    raw = encode(secret)
    for shift, skipped in enumerate((0, 2, 3)):
        text = base64.b64encode(bytes(shift) + raw).decode()
        core = text[skipped : (shift + len(raw)) * 4 // 3]
        if len(core) >= _SHORTEST_FRAGMENT:
            yield core


def secret_rule(secret: str) -> Rule:
    # A log that prefixes each line never shows a secret of several lines in one piece.
    lines = [line.strip() for line in secret.splitlines()]
    parts = dict.fromkeys([secret, *(x for x in lines if len(x) >= _SHORTEST_FRAGMENT)])
    forms = ["".join(map(_spellings, part)) for part in parts]
    forms += [_WRAP.join(_BASE64_SIGNS.get(c, c) for c in core) for core in base64_cores(secret)]
    return Rule("registered secret", f"({'|'.join(forms)})")


def term_rule(term: str) -> Rule:
    """A term in any letter case, as a whole word: `.env` leaves `os.environ` alone."""
    cases = [sorted({char, char.lower(), char.upper()}) for char in term]
    body = "".join(
        f"(?:{'|'.join(literal(c) if c.isascii() and c.isalnum() else _spellings(c) for c in x)})"
        for x in cases
    )
    before = BOUNDARY if re.match(r"[A-Za-z0-9]", term) else ""
    after = "s?)(?:[^A-Za-z0-9]|$)" if re.search(r"[A-Za-z0-9]$", term) else ")"
    return Rule("forbidden term", f"{before}({body}{after}")
