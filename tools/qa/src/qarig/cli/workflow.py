"""The workflow that `qa init --ci github` writes."""

import json
from collections.abc import Sequence
from importlib.metadata import distributions
from importlib.resources import files
from urllib.parse import urlsplit

PATH = ".github/workflows/qa.yml"
UNKNOWN_SOURCE = "git+https://HOST/OWNER/qarig"


def own_source() -> str:
    """Where pip gets this very qarig. Never its bare name: an index may have a stranger's."""
    for distribution in distributions(name="qarig"):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        url = urlsplit(origin.get("url", ""))
        if url.scheme == "https" and "vcs_info" in origin:
            address = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
            return f"git+{address}@{origin['vcs_info']['commit_id']}"
    return UNKNOWN_SOURCE


def render(suites: Sequence[str], source: str) -> str:
    template = (files("qarig.cli") / "github_workflow.yml").read_text("utf-8")
    return template.replace("@SUITES@", json.dumps(suites)).replace("@SOURCE@", json.dumps(source))
