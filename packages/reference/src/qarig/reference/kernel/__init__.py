"""The reference kernel: a small agent server that stays right when its replicas die."""

from typing import TYPE_CHECKING

from qarig.core.lazy import lazy_exports

if TYPE_CHECKING:
    from qarig.reference.kernel.api.app import create_app, run_app
    from qarig.reference.kernel.api.guards import CurrentConversation, CurrentKernel
    from qarig.reference.kernel.config import KernelConfig
    from qarig.reference.kernel.contracts import (
        Endpoint,
        Message,
        ModelError,
        ModelProvider,
        ModelRequest,
        Run,
        ToolCall,
        ToolRunner,
        ToolSpec,
    )
    from qarig.reference.kernel.kernel import Kernel, Service
    from qarig.reference.kernel.provider import ChatProvider
    from qarig.reference.kernel.tools import WebhookTools
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "ChatProvider",
    "CurrentConversation",
    "CurrentKernel",
    "Endpoint",
    "Kernel",
    "KernelConfig",
    "Message",
    "ModelError",
    "ModelProvider",
    "ModelRequest",
    "Run",
    "Service",
    "ToolCall",
    "ToolRunner",
    "ToolSpec",
    "WebhookTools",
    "create_app",
    "run_app",
]
