"""What holds for each registered suite, and so for each that is added."""

import importlib
import json
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from qarig.core import registry

SUITES = list(registry.suites())
QUICK = {"loop": {"probe_only": True}, "kernel": {"replicas": 1}, "conformance": {"api": "chat"}}
WITH_A_PLUGIN = '''
import asyncio, importlib
from qarig.core import Checks, RunOptions, as_pytest, hookimpl, registry

suite, checks = registry.load_suite({name!r}), Checks(timeout=None)

@checks.must("acme.harness")
async def exported(harness):
    """A plugin can name the type of what it is given."""
    package, name = importlib.import_module({package!r}), type(harness).__name__
    assert name.endswith("Harness") and name in package.__all__
    assert getattr(package, name) is type(harness)

@checks.must("acme.hangs")
async def hangs(harness):
    """Only the run's limit ends it."""
    await asyncio.Event().wait()

class Plugin:
    @hookimpl
    def qa_checks(self, suite):
        return checks

registry.plugins().register(Plugin())
test_harness = as_pytest(suite, only="acme.harness", **{settings!r})
test_limit = as_pytest(suite, only="acme.hangs", options=RunOptions(time_limit=2), **{settings!r})
'''
BROKEN = {
    f"{file.stem}: {name}": (file.stem, target)
    for file in sorted(Path(__file__).with_name("broken_targets").glob("*.py"))
    for name, target in runpy.run_path(str(file)).get("TARGETS", {}).items()
}


def run_pytest(folder, source):
    (folder / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "-pno:asyncio", "--junitxml=junit.xml"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=250)


@pytest.mark.parametrize("name", SUITES)
def test_a_plugins_check_gets_the_exported_harness_and_the_time_limit(tmp_path, name):
    package = ".".join(type(registry.load_suite(name)).__module__.split(".")[:2])
    assert "SUITE" in importlib.import_module(package).__all__
    source = WITH_A_PLUGIN.format(name=name, package=package, settings=QUICK.get(name, {}))
    done = run_pytest(tmp_path, source)
    harness, limit = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    assert [child.tag for child in harness if child.tag != "properties"] == [], done.stdout
    assert "reached its limit of 2 s" in limit.find("failure").get("message"), done.stdout


@pytest.mark.parametrize("name", SUITES)
def test_a_suite_names_its_main_job_and_has_each_broken_target(name):
    assert registry.load_suite(name).main_job
    kinds = {key.rpartition(": ")[2] for key, (suite, _) in BROKEN.items() if suite == name}
    assert kinds >= {"dead", "hangs", "refuses", "answers once", "dies half-way"}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_target_never_passes_by_command(tmp_path, name):
    suite, target = BROKEN[name]
    with target() as settings:
        config = {"only": settings.pop("only", []), suite: settings}
        (file := tmp_path / "qa.json").write_text(json.dumps(config))
        command = [sys.executable, "-m", "qarig.cli", "all", "--config", file]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=250)
    assert done.returncode in (1, 3), done.stdout + done.stderr
    assert "unexpected" not in done.stderr


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_target_never_passes_under_pytest(tmp_path, name):
    suite, target = BROKEN[name]
    with target() as settings:
        source = "from qarig.core import as_pytest, registry\n"
        source += f"test_it = as_pytest(registry.load_suite({suite!r}), **{settings!r})"
        done = run_pytest(tmp_path, source)
    assert done.returncode == 1, done.stdout + done.stderr
