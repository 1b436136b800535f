"""Takes one HTTP response, in pieces cut anywhere, through its dialect's state machine."""

import codecs
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from qarig.core import SSEReader, SSETooLargeError
from qarig.core.sanitize import excerpt
from qarig.model_conformance.protocol.encodings import BodyDecoder, UnreadableError
from qarig.model_conformance.protocol.parser import ResponseParser, obj, parse_json
from qarig.model_conformance.protocol.reply_rules import check_reply

_LARGEST_EVENT = 8 << 20
_LARGEST_BODY = 32 << 20
_STARTS_JSON_OR_HTML = b'{["n<'
_OVERFLOW = re.compile(
    r"(?i)context[_ ](?:length|window|size)|too long|too many tokens|maximum number of tokens"
)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait in seconds, from either header and in either form."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    try:
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None


def names_overflow(error: object) -> bool:
    return _OVERFLOW.search(str(error)) is not None


class ResponseReader:
    def __init__(self, parser: ResponseParser, status: int, headers: Mapping[str, str]) -> None:
        self.parser, self.status, self.headers = parser, status, headers
        self._type = headers.get("content-type", "").partition(";")[0].strip().lower()
        self._streamed: bool | None = None
        self._body = bytearray()
        self._decoder = BodyDecoder(headers, _LARGEST_BODY + 1000 * parser.request.limit)
        self._sse = SSEReader(max_event_size=_LARGEST_EVENT)
        self._utf8 = codecs.getincrementaldecoder("utf-8")()

    def feed(self, chunk: bytes) -> None:
        """Takes the bytes as they were sent, with any `content-encoding` still on."""
        for piece in self._decoder.feed(chunk):
            self._take(piece)

    def _take(self, chunk: bytes) -> None:
        if not self._streamed:
            self._body += chunk
            # Looking again at each blank piece would take quadratic time.
            if self._streamed is None and not chunk.isspace():
                self._streamed = self._is_stream()
            if not self._streamed:
                return
            chunk = bytes(self._body)
        try:
            self._utf8.decode(chunk)
        except UnicodeDecodeError:
            self._utf8.reset()
            self.parser.expect("stream.framing", False, "the stream is not valid UTF-8")
        try:
            for event in self._sse.feed(chunk):
                self.parser.take_event(event)
        except SSETooLargeError:
            raise UnreadableError("one event goes on past 8 MiB") from None
        most = 20 * self.parser.request.limit + 5000
        if len(self.parser.events) > most:
            raise UnreadableError(f"the stream goes on past {most:,} events")

    def finish(self) -> None:
        """The body ended cleanly."""
        parser = self.parser
        if self._streamed:
            self._finish_stream()
        else:
            parser.note(self._body.decode("utf-8", "replace"))
            self._finish_body()
        if self.status == 200 and not parser.error and not parser.invalidated("status"):
            check_reply(parser)

    def _is_stream(self) -> bool | None:
        """By its first character, and `None` until that has come. A wrong header is one finding."""
        if codecs.BOM_UTF8.startswith(self._body):
            return None
        first = self._body.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if not first:
            return None
        return self.status == 200 and first not in _STARTS_JSON_OR_HTML

    def _expect_type(self, wanted: str, *, fatal: bool = False) -> None:
        message = f"the content type is {self._type or 'missing'}, not {wanted}"
        self.parser.expect("http.content-type", self._type == wanted, message, fatal=fatal)

    def _finish_stream(self) -> None:
        parser = self.parser
        if not parser.request.stream:
            message = "an unstreamed request is answered with something other than JSON"
            parser.expect("http.content-type", False, message, fatal=True)
            return
        self._expect_type("text/event-stream")
        for name, value in self._sse.ignored:
            if name == "error" or name.startswith("{"):
                parser.note(f"{name}: {value}")
                rule = "stream.error-field" if name == "error" else "stream.framing"
                parser.expect(
                    rule, False, f"an SSE field named {excerpt(name, 40)!r} is ignored by clients"
                )
        parser.exercised.add("stream.error-field")
        if not parser.invalidated("status"):
            message = "the last event lacks its blank line, so SSE parsers discard it"
            parser.expect("stream.framing", not self._sse.unfinished, message)
        if not parser.error and not parser.invalidated("status"):
            parser.end_stream()

    def _finish_body(self) -> None:
        parser = self.parser
        try:
            data = parse_json(self._body.decode("utf-8-sig"))
        except ValueError as error:
            if self.status != 200:
                parser.error = {"message": parser.events[-1]}
                # What stands in front of a server answers these in its own way.
                if self.status not in (413, 502, 504):
                    parser.expect("errors.shape", False, f"the {self.status} is not JSON")
            elif self._type in ("application/json", "text/event-stream"):
                rule = "stream.framing" if parser.request.stream else "body.shape"
                what = f"not JSON: {error}" if self._body.strip() else "empty, with the status 200"
                parser.expect(rule, False, f"the body is {what}", fatal=True)
            else:
                self._expect_type(
                    "text/event-stream" if parser.request.stream else "application/json", fatal=True
                )
            return
        body = obj(data[0] if isinstance(data, list) and data else data)
        if self.status != 200:
            parser.exercised.add("errors.status")
            parser.take_error(body)
            if self.status == 429:
                self._check_wait(str(body))
        elif not body or body.get("error"):
            parser.error = obj(body.get("error")) or {"message": body.get("error")}
            what = "an error object" if body else f"{excerpt(data, 40)}"
            parser.expect("errors.status", False, f"a failure is a 200 with {what}")
        elif parser.request.stream:
            message = "a streamed request is answered with plain JSON"
            parser.expect("http.content-type", False, message, fatal=True)
        else:
            self._expect_type("application/json")
            parser.read_body(body)

    def _check_wait(self, body: str) -> None:
        renamed = [name for name in self.headers if "retry" in name and "after" in name]
        message = f"the wait is in {renamed[0]!r}" if renamed else "a 429 has no `retry-after`"
        given = retry_after(self.headers) is not None or "retryDelay" in body
        self.parser.expect("errors.retry-after", given or "insufficient_quota" in body, message)
