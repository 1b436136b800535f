"""Rewrite the part of the root pyproject.toml that repeats what the members declare.

The root project is one wheel with every member's code, so it needs their dependencies and entry
points. Run this after changing a member's pyproject.toml; a test fails while the two differ.
"""

import json
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
GENERATED = re.compile(r"(?s)(# >>> written by tools/bundle\.py from the members\n).*?(# <<<\n)")
DEVELOPMENT = ROOT / "tools" / "requirements-dev.txt"


def members() -> dict[str, dict[str, Any]]:
    """Each member's folder, with its parsed pyproject.toml."""
    files = [*sorted(ROOT.glob("packages/*/pyproject.toml")), ROOT / "tools/qa/pyproject.toml"]
    return {f.parent.relative_to(ROOT).as_posix(): tomllib.loads(f.read_text()) for f in files}


def _array(name: str, items: list[str]) -> str:
    return f"{name} = [\n" + "".join(f"    {json.dumps(i)},\n" for i in sorted(set(items))) + "]\n"


def _table(name: str, entries: dict[str, str]) -> str:
    return f"\n[{name}]\n" + "".join(f'"{key}" = {value}\n' for key, value in entries.items())


def _outside(requirements: list[str]) -> list[str]:
    return [r for r in requirements if not r.startswith("qarig-")]


def render() -> str:
    """The root pyproject.toml as it should be."""
    found = members()
    needs: list[str] = []
    extras: dict[str, list[str]] = defaultdict(list)
    points: dict[str, dict[str, str]] = defaultdict(dict)
    for member in found.values():
        project = member["project"]
        declared = member["tool"]["hatch"]["metadata"]["hooks"]["uv-dynamic-versioning"]
        needs += _outside(declared["dependencies"])
        for extra, requirements in project.get("optional-dependencies", {}).items():
            extras[extra] += _outside(requirements)
        groups = {f"entry-points.{g}": e for g, e in project.get("entry-points", {}).items()}
        for group, entries in {"scripts": project.get("scripts", {}), **groups}.items():
            points[group] |= {name: json.dumps(target) for name, target in entries.items()}
    names = [member["project"]["name"] for member in found.values()]
    development = [
        line for line in DEVELOPMENT.read_text().splitlines() if line and not line.startswith("#")
    ]
    text = "".join(
        [
            _array("dependencies", needs),
            "\n[project.optional-dependencies]\n",
            *(_array(extra, extras[extra]) for extra in sorted(extras)),
            *(_table(f"project.{group}", points[group]) for group in sorted(points)),
            "\n[dependency-groups]\n",
            _array("members", names),
            _array("dev", development),
            _table("tool.uv.sources", dict.fromkeys(names, "{ workspace = true }")),
            "\n[tool.hatch.build.targets.wheel]\n",
            _array("only-include", [f"{folder}/src/qarig" for folder in found]),
            _array("sources", [f"{folder}/src" for folder in found]),
        ]
    )
    current = (ROOT / "pyproject.toml").read_text()
    return GENERATED.sub(lambda match: match[1] + text + match[2], current)


if __name__ == "__main__":
    (ROOT / "pyproject.toml").write_text(render())
