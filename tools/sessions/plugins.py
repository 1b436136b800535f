"""The plugin platform's gate, and its long run."""

import nox
from sessions.workspace import run_tests


@nox.session(venv_backend="none")
def gate(session: nox.Session) -> None:
    """Our platform knows none of the example plugins, and they use only its SDK."""
    session.run(
        *("qa", "plugins", "gate"),
        *("--platform", "packages/plugin-platform/src"),
        *("--platform", "packages/core/src"),
        *("--plugins", "packages/reference/src/qarig/reference/plugins"),
        *("--forbid", "qarig.reference*"),
    )


@nox.session(name="plugin-kills", venv_backend="none", tags=["nightly"])
def plugin_kills(session: nox.Session) -> None:
    """After 200 worker kills under load, each call has had one answer and nothing has leaked."""
    run_tests(session, "-m", "long", "tests/plugin_platform")
