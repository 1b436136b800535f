"""Sessions that run `qa`, for your own noxfile.py."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

try:
    import nox
except ImportError:
    raise ImportError("qarig.cli.nox is for a noxfile.py; run: pip install nox") from None

__all__ = ["qa_matrix"]


def qa_matrix(
    suites: Mapping[str, Mapping[str, Sequence[str]]],
    *,
    install: Sequence[str] = (),
    pythons: Sequence[str] | None = None,
    name: str = "qa",
    tags: Sequence[str] = (),
    out: Path = Path(".qa/nox"),
) -> None:
    """Define a session for each suite, target and Python, and `<name>-report` to merge them.

    `suites` maps a command, such as `kernel` or `plugins check`, to its targets' names and
    arguments. `install` is what pip installs in each session; with none, the `qa` on `PATH` runs.
    """
    cases = {
        f"{s.split()[0]}-{t}": [*s.split(), *a] for s, ts in suites.items() for t, a in ts.items()
    }
    backend = None if install else "none"

    def folder(case: str, python: object) -> Path:
        return out / name / re.sub(r"[^\w.-]", "-", f"{case}-{python or 'python'}")

    def prepare(session: nox.Session) -> None:
        if install:
            session.install(*install)

    @nox.session(name=name, python=pythons, tags=tags, venv_backend=backend)
    @nox.parametrize("case", list(cases), ids=list(cases))
    def run(session: nox.Session, case: str) -> None:
        """One suite on one target."""
        where = folder(case, session.python if pythons else None)
        (where / "report.json").unlink(missing_ok=True)
        prepare(session)
        session.run(
            "qa", *cases[case], "--out", str(where), *session.posargs, env={"QA_LABEL": case}
        )

    @nox.session(name=f"{name}-report", tags=tags, venv_backend=backend)
    def report(session: nox.Session) -> None:
        """One report of the whole matrix. A cell that has not run is an error."""
        prepare(session)
        cells = [str(folder(case, python)) for case in cases for python in pythons or [""]]
        session.run("qa", "report", "merge", *cells, "--out", str(out / name))
