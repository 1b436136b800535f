"""Sends a generated request, and finds out what the target refused or lost of it."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from qarig.core import Finding, Inconclusive, Skip
from qarig.model_conformance.grammar import FEATURES
from qarig.model_conformance.grammar.arrival import losses
from qarig.model_conformance.grammar.builder import NoThoughtError, RequestBuilder, Thought
from qarig.model_conformance.grammar.conversation import SYSTEM
from qarig.model_conformance.grammar.feature import PLAIN, Feature
from qarig.model_conformance.harness import prompts
from qarig.model_conformance.harness.endpoint import EndpointHarness
from qarig.model_conformance.harness.recorded import NOT_ABOUT_THE_REQUEST, RecordedResponse

if TYPE_CHECKING:
    from qarig.model_conformance.harness.gateway import GatewayHarness

LONGEST_REPLY = 500
"""Tokens. A request with a higher limit is streamed, and hung up on long before these."""
_MOST_EVENTS = 40
_FEWEST_IMAGE_TOKENS = 16
"""More than a note that stands in for a dropped image, and less than any model's image."""


@dataclass
class Problem:
    kind: Literal["refused", "failed", "content", "setting"]
    """`refused` is the target's own 4xx. `content` and `setting` say what was lost."""
    text: str
    response: RecordedResponse
    evidence: Mapping[str, object] = field(default_factory=dict)

    @property
    def is_loss(self) -> bool:
        return self.kind in ("content", "setting")

    def finding(self, subject: str) -> Finding:
        return self.response.finding(f"{subject}: {self.text}", **self.evidence)


@dataclass
class Trial:
    problems: list[Problem]
    proven: bool = True
    """False if the request was served, and nothing shows whether its content arrived."""


class Trials:
    """For an endpoint, where the token count is the proof that content arrived."""

    def __init__(self, harness: EndpointHarness) -> None:
        self.harness, self.dialect = harness, harness.dialect.name
        self._salt = secrets.token_hex(4)  # Not from the seed: no cache may know the prompts.
        self._thoughts: dict[bool, Thought] = {}
        self._known: dict[tuple[str, ...], Trial] = {}

    async def run(self, features: Sequence[Feature]) -> Trial:
        """Each sequence of features is sent only once."""
        if (names := tuple(feature.name for feature in features)) not in self._known:
            self._known[names] = await self._run(features)
        return self._known[names]

    async def _run(self, features: Sequence[Feature]) -> Trial:
        request, response = await self._send(features, self._salt)
        if problem := await self._failure(response):
            return Trial([problem])
        counted = [marker for marker in request.expected.markers if marker.counted]
        if len(features) > 1 or not counted:
            return Trial([])
        if not (whole := self._tokens(response)) or not (padding := await self._padding()):
            return Trial([], proven=False)
        texts = [marker for marker in counted if marker.kind == "text"]
        suspects = [marker for marker in counted if marker.kind != "text"]
        # One request clears all the texts at once. Only a shortfall needs one for each.
        bare = await self._count(features, [marker.word for marker in texts]) if texts else whole
        suspects += texts if whole - bare < (len(texts) - 0.5) * padding else []
        problems = []
        for marker in suspects:
            least = {"text": padding / 2, "image": _FEWEST_IMAGE_TOKENS}.get(marker.kind, 1)
            if whole - (without := await self._count(features, [marker.word])) < least:
                counts = {"prompt_tokens": f"{whole} with it, and {without} without"}
                problems.append(Problem("content", f"{marker} is dropped", response, counts))
        # A server that leaves cached tokens out of its count gives another one each time.
        if problems and await self._count(features, [], again=True) != whole:
            return Trial([], proven=False)
        return Trial(problems)

    async def _padding(self) -> int:
        """The tokens of one marker's padding, or 0 if the counts do not follow the prompt."""
        for name in (PLAIN, SYSTEM):
            request, response = await self._send(features := [FEATURES[name]], self._salt)
            word = request.expected.markers[0].word
            if (
                response.ok
                and (size := self._tokens(response) - await self._count(features, [word])) > 8
            ):
                return size
        return 0

    def _tokens(self, response: RecordedResponse) -> int:
        usage = None if response.parsed.invalidated("usage") else response.parsed.usage
        return usage.prompt_tokens if usage else 0

    async def _count(
        self, features: Sequence[Feature], left_out: Collection[str], *, again: bool = False
    ) -> int:
        _, response = await self._send(features, self._salt, left_out, " again" * again)
        if await self._failure(response):
            raise response.blocked(f"a request to compare with got {response.error_text}")
        return self._tokens(response)

    async def _failure(self, response: RecordedResponse) -> Problem | None:
        response.require_usable()
        status = response.status or 0
        if status in NOT_ABOUT_THE_REQUEST and not response.refusal:
            raise response.blocked(f"the request was not served ({response.error_text})")
        if response.ok:
            return None
        if status == 200:
            (await self.harness.fetch("text", prompts.PLAIN)).prerequisite_reply()
        own = (400 <= status < 500 or status == 501) and not response.refusal
        return Problem("refused" if own else "failed", f"it got {response.error_text}", response)

    async def _build(
        self, features: Sequence[Feature], salt: str, left_out: Collection[str]
    ) -> RequestBuilder:
        request = RequestBuilder(self.dialect, salt, left_out, self._thoughts)
        request.limit_field = self.harness.request("").limit_field
        try:
            for feature in features:
                feature.write(request)
        except NoThoughtError:
            self._thoughts = await self._get_thoughts()
            return await self._build(features, salt, left_out)
        return request

    async def _send(
        self, features: Sequence[Feature], salt: str, left_out: Collection[str] = (), note: str = ""
    ) -> tuple[RequestBuilder, RecordedResponse]:
        request = await self._build(features, salt, left_out)
        limit, until = request.limit, None
        if limit > LONGEST_REPLY and not self.harness.settings.start:
            FEATURES["a streamed reply"].write(request)
            limit, until = LONGEST_REPLY, lambda parsed: len(parsed.events) > _MOST_EVENTS
        name = "generated: " + " + ".join(feature.name for feature in features)
        response = await self.harness.fetch(
            name + "".join(f", without {word}" for word in left_out) + note,
            body=request.finish(self.harness.model),
            prompt=request.words[-1],
            headers=request.headers,
            query=request.query,
            stream=request.stream,
            max_output_tokens=limit,
            until=until,
            generated=request.words,
        )
        return request, response

    async def _get_thoughts(self) -> dict[bool, Thought]:
        """A vendor takes back only what it signed, so the thinking must be the model's own."""
        options = prompts.thinking_options(self.harness.settings.max_tokens)
        response = await self.harness.fetch(
            "thinking", prompts.HARD, until=prompts.rambles, **options
        )
        for draft in response.parsed.thoughts if response.ok else ():
            signature = draft.vendor.get("signature") or draft.vendor.get("encrypted_content")
            thought = Thought(draft.text, signature or "", draft.vendor.get("id", "rs_1"))
            return dict.fromkeys((False, True), thought)
        raise Inconclusive("the model gave no thinking that could be sent back")


class GatewayTrials(Trials):
    """For a gateway, where the upstream shows what arrived."""

    harness: "GatewayHarness"
    _upstream = ""
    """The dialect that the gateway speaks upstream."""

    def _require_equivalent(self, feature: Feature, request: RequestBuilder) -> None:
        """To refuse an option that the upstream does not have is as right as to leave it out."""
        settings, standard = (
            request.expected.settings,
            feature.group == "options" and not feature.sent_by,
        )
        if standard and settings and not any(self._upstream in s.upstreams for s in settings):
            raise Skip(f"{feature.name} has no equivalent in {self._upstream}")

    async def _run(self, features: Sequence[Feature]) -> Trial:
        request, response = await self._send(features, secrets.token_hex(8))
        arrivals = response.upstream
        upstream: dict[str, object] = {}
        if arrivals:
            self._upstream = arrivals[-1].request.dialect
            upstream = {"upstream_path": arrivals[-1].path, "upstream_body": arrivals[-1].body}
        if response.refusal:
            return Trial(
                [Problem("failed", "it arrives as an invalid request", response, upstream)]
            )
        if not (arrivals and response.status == 200) and (problem := await self._failure(response)):
            if problem.kind == "refused" and len(features) == 1:
                self._require_equivalent(features[0], request)
            return Trial([problem])
        if not arrivals:
            return Trial([Problem("content", "the whole prompt is lost", response)])
        return Trial(
            [
                Problem("content" if loss.content else "setting", loss.text, response, upstream)
                for loss in losses(request.expected, self.dialect, arrivals[-1])
            ]
        )

    async def _get_thoughts(self) -> dict[bool, Thought]:
        text = "I will look it up in the tide table."
        return {
            False: Thought(text, await self.harness.signature_of(text)),
            True: Thought("", await self.harness.signature_of(""), "rs_2"),
        }
