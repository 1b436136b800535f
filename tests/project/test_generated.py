import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_bundle_declares_what_its_members_do(tool):
    assert tool("bundle").render() == (ROOT / "pyproject.toml").read_text(), "run tools/bundle.py"


def test_the_reference_pages_are_up_to_date(tool):
    stale = [
        path.name
        for path, text in tool("reference").generated().items()
        if path.read_text() != text
    ]
    assert stale == [], "run tools/reference.py"


def test_nothing_public_has_gone_or_changed(tool):
    recorded = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    surface = tool("surface").public_surface
    present, current = (set(surface(undocumented=flag).splitlines()) for flag in (True, False))
    assert sorted(recorded - present) == [], "this breaks programs written against a release"
    assert sorted(current - recorded) == [], "new and public: run tools/surface.py to record it"


def test_a_route_of_the_fake_is_recorded_only_while_it_is_served(tool):
    routes = tool("routes")
    unknown = ["POST /v1/gone", "GET /v1/chat/completions", "POST /_qa/gone"]
    assert list(routes.served_by_the_fake(unknown + routes.FAKE_ROUTES)) == routes.FAKE_ROUTES


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/README.md")]
    links = [
        (p, link) for p in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", p.read_text())
    ]
    assert links
    assert [(p.name, link) for p, link in links if not (p.parent / link).exists()] == []


def test_an_old_name_is_the_same_object_as_the_new_one(tool):
    api = tool("api")
    pairs = [
        [attrgetter(name)(import_module(f"qarig.{package}")) for name in names]
        for package in api.PACKAGES
        for names in api.old_names(package).items()
    ]
    assert pairs
    assert all(old is new for old, new in pairs)
