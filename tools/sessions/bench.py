"""Runs each benchmark in an environment that also holds its peers."""

import nox
from sessions.workspace import ROOT

from qarig.core.processes.apps import NO_TELEMETRY


@nox.session(venv_backend="none", tags=["nightly"], allow_parallel=False)
def bench(session: nox.Session) -> None:
    """The benchmarks: all of them, or those named after `--`."""
    scripts = {
        path.stem.removeprefix("bench_"): path for path in ROOT.glob("benchmarks/bench_*.py")
    }
    if unknown := set(session.posargs) - set(scripts):
        session.error(f"no benchmark {', '.join(unknown)}; there are: {', '.join(sorted(scripts))}")
    # Ours and the peers both run from cached bytecode, as installed programs do.
    env = {**NO_TELEMETRY, "PYTHONDONTWRITEBYTECODE": None}
    missed = []
    for name in session.posargs or sorted(scripts):
        peers = nox.project.load_toml(scripts[name], missing_ok=True).get("dependencies", [])
        layered = ["uv", "run", "-q", "--no-sync", *(f"--with={peer}" for peer in peers)]
        try:
            session.run(*(layered if peers else []), "python", str(scripts[name]), env=env)
        except nox.command.CommandFailed:
            missed.append(name)
    if missed:
        session.error(f"missed a target: {', '.join(missed)}")
