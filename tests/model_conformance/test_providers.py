import base64
import io
import os
from dataclasses import replace

import pytest
from PIL import Image
from pypdf import PdfReader

from qarig.core import run_selftest_case
from qarig.model_conformance import (
    MEDIA_SAMPLES,
    SUITE,
    HttpProvider,
    ModelInfo,
    Parameter,
    ProviderTarget,
    check_declared_parameters,
    is_png_base64,
    pdf_base64,
    pdf_sample_word,
    provider_tests,
    solid_png_base64,
    thinking_replay_params,
)
from qarig.model_conformance.defects.adapters import AdapterDefect
from qarig.model_conformance.defects.cases import all_cases
from qarig.model_conformance.drivers.http import http_target, messages_target

test_in_one_line = provider_tests(messages_target)


@pytest.mark.parametrize("api", ["chat", "responses", "gemini"])
async def test_the_shipped_adapters_pass(check, api):
    report, findings = await check(provider=lambda up: replace(http_target(api, up), timeout=None))
    assert findings == {}
    assert report.counts["pass"] >= 24


@pytest.mark.parametrize(
    "case",
    [t for t in all_cases() if t.catches and "adapter" in t.name][::4],
    ids=lambda t: t.name,
)
async def test_adapter_defects(case):
    assert (await run_selftest_case(SUITE, case)).problem is None


async def test_failing_alike_in_every_form_is_no_pass(check):
    def lose_the_model(request):
        two = request.messages[0].content[0].text == "two"
        return replace(request, model="does-not-exist") if two else request

    broken = AdapterDefect(request=lose_the_model)
    report, _ = await check("provider.legal-forms", provider=broken.target)
    (result,) = report.results
    assert (result.outcome, result.rule) == ("fail", "provider.tool-round-trip")
    assert "the fake model refused the target's request: 404" in result.summary


async def test_live_mode_skips_what_needs_the_fake(check, fake_model):
    report, findings = await check(provider="messages", url=f"{fake_model.url}/v1")
    outcomes = {result.id: result.outcome for result in report.results}
    assert findings.keys() <= {"provider.abort"}
    assert (outcomes["provider.thinking-replay"], outcomes["provider.no-retry"]) == ("pass", "skip")


async def test_an_adapter_that_misses_the_fake_cannot_run_but_is_torn_down(check, fake_model):
    closed = []

    def make(upstream):
        assert os.environ["OPENAI_API_KEY"] == upstream.key
        provider = HttpProvider("chat", fake_model.url, "k")
        return ProviderTarget(
            provider, "fake-1", teardown=lambda: closed.append(1) or provider.aclose()
        )

    report, _ = await check(provider=make)
    assert "saw no request" in report.run.error
    assert closed == [1]


def model(*parameters):
    return ModelInfo(id="m", name="M", context_window=9, max_output_tokens=9, parameters=parameters)


def test_all_parameter_problems_are_reported_at_once():
    whole = {"type": "integer", "minimum": 0, "maximum": 3}
    bad = [
        Parameter("depth", whole),
        Parameter("p.a", whole, default=True),
        Parameter("p.b", {"enum": []}),
        Parameter("p.c", {"enum": ["x", "x"]}),
        Parameter("p.d", {"type": "string"}),
        Parameter("p.e", {"type": "number", "minimum": 2, "maximum": 1}),
        Parameter("p.f", {"type": "object"}),
        Parameter("effort", {"enum": ["extreme"]}),
        Parameter("temperature", {"type": "boolean"}),
    ]
    twice = [Parameter("p.ok", {"type": "string", "maxLength": 2}, default="ab")] * 2
    with pytest.raises(AssertionError) as raised:
        check_declared_parameters("p", [model(*bad, *twice)])
    assert [line[:3] for line in str(raised.value).splitlines()] == ["m: "] * (len(bad) + 1)
    check_declared_parameters(
        "p", [model(twice[0], Parameter("maxOutputTokens", whole, default=0))]
    )


def test_thinking_replay_takes_the_most_thinking():
    declared = [
        Parameter("effort", {"enum": ["xhigh", "low"]}, default="low"),
        Parameter("thinking", {"enum": ["off", "on", "summarized"]}),
        Parameter("p.fast", {"type": "boolean"}, default=False),
        Parameter("p.unset", {"type": "boolean"}),
    ]
    wanted = {"effort": "xhigh", "thinking": "summarized", "p.fast": False}
    assert thinking_replay_params(declared) == wanted


def test_samples_open_strictly():
    png, pdf, note = (base64.b64decode(sample.data) for sample in MEDIA_SAMPLES.values())
    Image.open(io.BytesIO(png)).verify()
    assert Image.open(io.BytesIO(png)).getcolors() == [(64 * 64, (255, 0, 0))]
    assert [p.extract_text() for p in PdfReader(io.BytesIO(pdf), strict=True).pages] == [
        "PINEAPPLE"
    ]
    assert note == b"The secret word is MANGO."
    assert is_png_base64(solid_png_base64(1, 2, (0, 0, 9)))
    assert not is_png_base64(pdf_base64("A1"))
    assert (pdf_sample_word(pdf_base64("A1")), pdf_sample_word("?")) == ("A1", None)
    with pytest.raises(ValueError, match="A-Z"):
        pdf_base64("a) Tj")
