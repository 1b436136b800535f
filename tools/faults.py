"""The pages about other people's software, from the baselines in tests/downstream."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from api import ROOT
from markdown_table import table

from qarig.core import registry
from qarig.core.reports.baseline import Baseline, Known

DOWNSTREAM = ROOT / "tests/downstream"


@dataclass(frozen=True)
class Target:
    program: str
    folder: str
    label: str
    suite: str
    command: str
    known: list[Known]
    passing: set[str]


def targets() -> Iterator[Target]:
    for folder, commands in tomllib.loads((DOWNSTREAM / "commands.toml").read_text()).items():
        programs = (DOWNSTREAM / folder / "version.txt").read_text().splitlines()
        files = (DOWNSTREAM / folder).glob("*.json")
        baselines = [Baseline.load(f) for f in files if "qarig.baseline/" in f.read_text()]
        if len(programs) == 1:
            programs *= len(commands)
        for program, (label, command) in zip(programs, commands.items(), strict=True):
            suite = command.split("qa ")[1].split()[0]
            known = [k for b in baselines for k in b.known if k.target == label]
            passing = {i for b in baselines for p in b.passing if p.target == label for i in p.ids}
            if not (known or passing):
                raise LookupError(f"no baseline in {folder} has the target {label!r}")
            yield Target(program, folder, label, suite, command, known, passing)


def levels(suite: str) -> dict[str, str]:
    return {check.id: check.level for check in registry.load_suite(suite).catalog()}


def faults_page(note: str) -> str:
    text = (
        f"# Faults found in well-known software\n\n{note} These are the failures in the baselines "
        "of `nox -t downstream`; warnings, and failures that come and go, are left out. To see "
        "one, install that version, and run the command in its folder with `--only CHECK`. A "
        "target is a small app on that software with its defaults, so a fault may be one that the "
        "software leaves to each app to prevent.\n"
    )
    for target in sorted(targets(), key=lambda t: (t.program.lower(), t.label)):
        level, faults = levels(target.suite), defaultdict(list)
        for known in target.known:
            if level.get(known.id) == "must" and not known.unstable:
                faults[known.note].append(f"`{known.id}`")
        if faults:
            rows = [[", ".join(ids), fault.replace("<", "&lt;")] for fault, ids in faults.items()]
            alone = target.label.replace("-", "_") == target.folder
            which = f"qa {target.suite}" if alone else target.label
            text += f"\n## {target.program} ({which})\n\n```console\n"
            text += f"cd tests/downstream/{target.folder}\n{target.command}\n```\n\n"
            text += table("Check, Fault", rows)
    return text


def frameworks_page(note: str) -> str:
    agents = [target for target in targets() if target.suite == "agent"]

    def cell(target: Target, check: str, level: str) -> str:
        if any(known.id == check for known in target.known):
            return "**fail**" if level == "must" else "warn"
        return "pass" if check in target.passing else ""

    head = ", ".join(["Check", *(f"{t.program} ({t.label})" for t in agents)])
    rows = [
        [f"`{check}`", *(cell(target, check, level) for target in agents)]
        for check, level in sorted(levels("agent").items())
    ]
    return (
        f"# What each agent framework does\n\n{note} Each has its default settings, and an empty "
        "cell does not apply or could not be judged. "
        "[Faults found](faults-found.md) describes each failure, and "
        f"[Checking an agent](agent-testing.md#cures) has cures.\n\n{table(head, rows)}"
    )
