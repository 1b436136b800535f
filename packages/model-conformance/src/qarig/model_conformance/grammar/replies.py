"""What an upstream can answer, and how that must come back through a gateway.

A case is a sequence of names: blocks in their order, and ways to end and to send them.
"""

import itertools
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

from qarig.core.sanitize import excerpt
from qarig.model_conformance.grammar.conversation import ODD
from qarig.model_conformance.protocol.parser import ResponseParser, json_object
from qarig.model_fake import Exchange, Reply, Thinking, ToolCall

TEXT, THINKING, CALL, BARE_CALL = "text", "thinking", "a call", "a call without arguments"
UNSTREAMED, LIMIT, STOP = "unstreamed", "cut by the token limit", "ended by a stop sequence"
FILTERED, REFUSAL, EMPTY = "ended by a content filter", "a refusal", "no content at all"
LONG_TEXT, LONG_CALL = "a long text", "a call with long arguments"
STOP_SEQUENCE = "HALT"
REORDERED = "the order of the blocks is changed"
_REPEATS, _SEPARATORS = "text in deltas that repeat", "text with Unicode's line separators"
_REPEATING_CALL = "a call whose fragments repeat"
_TEXTS = {
    TEXT: "Part {} of it.",
    "text with unusual white space and letters": "\n One  {}" + ODD.replace("{{x}}", "") + " \n",
    "text that looks like protocol": 'data: [DONE]\n\nevent: error\n{{"error": {}}} null 0',
    _REPEATS: "Part {} no no no no more",
    _SEPARATORS: "Part\u2028{}\x85of\u2029it.",
    LONG_TEXT: "Part {}" + " and so on" * 40,
}
_NESTED = {"rows": [{"done": False, "note": None, "share": 0.5, "code": "007"}], "more": {}}
_CALLS: dict[str, dict[str, Any]] = {
    CALL: {"name": "get_weather", "arguments": {"city": "Bern"}},
    BARE_CALL: {"name": "list_notes", "arguments": {}},
    "a call with nested and unusual arguments": {
        "name": "save_note",
        "arguments": {"text": ODD, **_NESTED},
    },
    "a call whose fragments end inside an escape": {
        "name": "save_note",
        "fragments": ("{", ' "text": "a\\', '"b \\u00', "e9", " ", "{}", " ", ' c"', "}"),
    },
    _REPEATING_CALL: {
        "name": "save_note",
        "fragments": ('{"text": "', "ha", "ha", '", "more": ', '{"text": "', 'a"', "}", "}"),
    },
    "a call in one fragment": {"name": "get_time", "fragments": ('{"city": "Oslo"}',)},
    LONG_CALL: {"name": "save_note", "arguments": {"text": "and so on " * 40}},
}
FORMS = {
    "with SSE comments": "L01",
    "with unusual SSE line ends and fields": "L02",
    "split anywhere by the network": "L03",
    "with `usage: null` on each chunk": "L04",
    "with Azure's empty first chunk": "L05",
    "with null and empty deltas": "L06",
    "with explicit nulls in call deltas": "L08",
    "with calls interleaved or whole": "L09",
    "with unknown fields": "L11",
    "with pings and empty fragments": "L13",
    "with usage at both ends": "L14",
    "with the finish on the last content": "L16",
}
_STOPS = {"end": "end_turn", "stop_sequence": "end_turn", "content_filter": "refusal"}
_RANDOM_CASES = 12


def has_call(case: Sequence[str]) -> bool:
    return not _CALLS.keys().isdisjoint(case)


def explains(smaller: Sequence[str], case: Sequence[str]) -> bool:
    """Whether the case holds the smaller one in order. Any call or text stands for a plain one."""
    rest = iter(case)
    return all(any(name in (own, plainest(own)) for own in rest) for name in smaller)


def plainest(name: str) -> str:
    return CALL if name in _CALLS else TEXT if name in _TEXTS else name


def cases(rng: random.Random) -> Iterator[list[str]]:
    """The simplest come first. With no block named, the reply is a short text."""
    blocks, kinds = [*_TEXTS, *_CALLS], (TEXT, CALL, BARE_CALL, THINKING)
    endings = ([LONG_TEXT, LIMIT], [STOP], [FILTERED], [REFUSAL], [EMPTY])
    orders = [list(order) for size in (2, 3) for order in itertools.product(kinds, repeat=size)]
    for case in ([], *([block] for block in blocks), *endings):
        yield from (case, [*case, UNSTREAMED])
    yield [LONG_CALL, LIMIT]
    yield from orders
    yield from ([*order, UNSTREAMED] for order in orders if len(order) == 2 or order[1] == CALL)
    for form in FORMS:
        yield from ([form], [CALL, form], [THINKING, TEXT, CALL, BARE_CALL, CALL, form])
    # A larger pool would change what a seed gives, and with it the causes in users' baselines.
    pool = [block for block in blocks if block not in (_REPEATS, _SEPARATORS, _REPEATING_CALL)]
    for _ in range(_RANDOM_CASES):
        yield [*rng.choices([*pool, THINKING], k=4), rng.choice(list(FORMS))]


def _block(name: str, number: int) -> str | Thinking | ToolCall:
    if name in _TEXTS:
        return _TEXTS[name].format(number)
    if name == THINKING:
        return Thinking(text=f"Thought {number} is mine.")
    more = {"arguments": {"city": f"Bern {number}"}} if name == CALL else {}
    return ToolCall(**_CALLS[name] | more)


def reply_of(case: Sequence[str]) -> Reply:
    if REFUSAL in case or EMPTY in case:
        return Reply(refusal="I cannot help.") if REFUSAL in case else Reply(fault="empty")
    names = [name for name in case if name in (*_TEXTS, *_CALLS, THINKING)]
    blocks = [_block(name, number) for number, name in enumerate(names or [TEXT], 1)]
    blocks += [f" Then {STOP_SEQUENCE} and more."] * (STOP in case)
    return Reply(blocks=tuple(blocks), stop="content_filter" if FILTERED in case else None)


def _runs(kinds: Sequence[str]) -> list[str]:
    return [kind for kind, _ in itertools.groupby(k for k in kinds if k in ("text", "call"))]


def difference(exchange: Exchange, parsed: ResponseParser) -> tuple[str, str] | None:
    """What did not come back as the upstream sent it, and the two values."""
    answer, upstream = exchange.answer, exchange.request.dialect
    assert answer

    def changed(what: str, sent: object, got: object) -> tuple[str, str]:
        return what, f"{excerpt(repr(sent), 150)} came back as {excerpt(repr(got), 150)}"

    texts = [block.text for block in answer.blocks if block.kind in ("text", "refusal")]
    # Where blocks become one text, a line break may come between them.
    if not re.fullmatch(r"\s{0,2}".join(map(re.escape, texts)), parsed.text):
        return changed("the text is changed", "".join(texts), parsed.text)
    sent = [(call.name, json_object(call.text)) for call in answer.calls]
    got = [(call.name, call.arguments) for call in parsed.calls]
    if answer.stop != "max_tokens" and sent != got:
        raw = [(call.name, call.text) for call in parsed.calls]
        what = (
            REORDERED
            if sorted(map(repr, sent)) == sorted(map(repr, got))
            else "the calls are changed"
        )
        return changed(what, [(c.name, c.text) for c in answer.calls], raw)
    order = _runs([b.kind for b in answer.blocks]), _runs([d.kind for d in parsed.drafts if d.text])
    if "chat" not in (upstream, parsed.dialect) and sent and texts and order[0] != order[1]:
        return changed(REORDERED, *order)
    thought = "".join(draft.text for draft in parsed.thoughts)
    if upstream == parsed.dialect == "messages" and thought != answer.joined("thinking"):
        return changed("the thinking is changed", answer.joined("thinking"), thought)
    stop = _STOPS.get(answer.stop, answer.stop)
    # OpenAI ends a refusal like any other reply.
    if parsed.stop != stop and (stop, parsed.stop, answer.stop) != (
        "refusal",
        "end_turn",
        "refusal",
    ):
        return changed("the stop reason is changed", answer.stop, parsed.raw_stop)
    return None
