import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    [*ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md"), ROOT / "tools/qa/README.md"]
)
WITH_EXAMPLES = [page for page in PAGES if re.search(r"(?m)^```(python|sh)$", page.read_text())]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_example_runs(tool, page):
    assert tool("examples").run_page(page) > 0


def test_a_failing_example_is_seen(tool, tmp_path):
    (page := tmp_path / "page.md").write_text("Text.\n\n```sh\nfalse\ntrue\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:3"):
        tool("examples").run_page(page)
