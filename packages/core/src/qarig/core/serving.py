"""A uvicorn server that runs as one task among others."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import uvicorn


def embedded_server(app: Any, **config: Any) -> "uvicorn.Server":
    """It leaves Ctrl-C and SIGTERM to the program around it, which sets `should_exit`.

    `config` is for `uvicorn.Config`. Core does not depend on uvicorn: the caller's package does.
    """
    import uvicorn

    class Embedded(uvicorn.Server):
        @contextlib.contextmanager
        def capture_signals(self) -> Iterator[None]:
            yield

    # Older uvicorns would load a WebSocket library that warns as deprecated.
    return Embedded(uvicorn.Config(app, **{"ws": "none", **config}))
