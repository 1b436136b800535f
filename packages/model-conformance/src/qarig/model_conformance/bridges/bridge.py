"""What the bridges share."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from qarig.model_conformance.contract import Event, ModelInfo, ModelRequest
from qarig.model_conformance.drivers.abort import until_aborted

SUPPLIED = (
    "provider.model-info",
    "provider.event-order",
    "provider.abort",
    "provider.foreign-data",
)


@dataclass(frozen=True)
class Bridge:
    info: ModelInfo
    events: Callable[[ModelRequest], AsyncGenerator[Event, None]]

    async def list_models(self) -> Sequence[ModelInfo]:
        return [self.info]

    def stream(self, request: ModelRequest) -> AsyncIterator[Event]:
        return until_aborted(self.events(request), request.abort)
