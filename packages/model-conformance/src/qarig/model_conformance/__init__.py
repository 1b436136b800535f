"""Checks model endpoints, gateways and provider adapters for what breaks their clients."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.model_conformance.contract import (
        Block,
        Capabilities,
        DocumentBlock,
        Event,
        ImageBlock,
        Message,
        MessageComplete,
        ModelInfo,
        ModelRequest,
        NamedTool,
        Parameter,
        ProviderError,
        ProviderV1,
        ProviderV2,
        SystemBlock,
        TextBlock,
        TextDelta,
        ThinkingBlock,
        ThinkingDelta,
        Tool,
        ToolCallBlock,
        ToolResultBlock,
        Usage,
        VendorData,
    )
    from qarig.model_conformance.drivers.base import Expect, ProviderTarget, Upstream
    from qarig.model_conformance.drivers.http import HttpProvider
    from qarig.model_conformance.harness.endpoint import EndpointHarness
    from qarig.model_conformance.harness.gateway import GatewayHarness
    from qarig.model_conformance.harness.provider import ProviderHarness
    from qarig.model_conformance.media import (
        MEDIA_SAMPLES,
        is_png_base64,
        pdf_base64,
        pdf_sample_word,
        red_png_base64,
        solid_png_base64,
    )
    from qarig.model_conformance.parameters import check_declared_parameters, thinking_replay_params
    from qarig.model_conformance.settings import ConformanceSettings
    from qarig.model_conformance.suite import SUITE, provider_tests

    # isort: split
    # Old names
    from qarig.model_conformance.settings import ConformanceSettings as Settings
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "MEDIA_SAMPLES",
    "SUITE",
    "Block",
    "Capabilities",
    "ConformanceSettings",
    "DocumentBlock",
    "EndpointHarness",
    "Event",
    "Expect",
    "GatewayHarness",
    "HttpProvider",
    "ImageBlock",
    "Message",
    "MessageComplete",
    "ModelInfo",
    "ModelRequest",
    "NamedTool",
    "Parameter",
    "ProviderError",
    "ProviderHarness",
    "ProviderTarget",
    "ProviderV1",
    "ProviderV2",
    "Settings",
    "SystemBlock",
    "TextBlock",
    "TextDelta",
    "ThinkingBlock",
    "ThinkingDelta",
    "Tool",
    "ToolCallBlock",
    "ToolResultBlock",
    "Upstream",
    "Usage",
    "VendorData",
    "check_declared_parameters",
    "is_png_base64",
    "pdf_base64",
    "pdf_sample_word",
    "provider_tests",
    "red_png_base64",
    "solid_png_base64",
    "thinking_replay_params",
]
