import fnmatch
import os
import shlex
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from qarig.cli import dispatch
from qarig.cli.explain import explanation, plain_id
from qarig.core import CannotRunError, Child, read_report, registry

HEAVY = {"fastapi", "playwright", "asyncpg", "httpx", "pydantic", "re2", "jinja2", "psutil"}


def test_help_and_the_pytest_plugins_import_nothing_heavy():
    plugins = [p.module for p in entry_points(group="pytest11") if p.module.startswith("qarig.")]
    code = (
        f"import sys, atexit, {', '.join(plugins)}\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
        "from qarig.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert "conformance" in done.stdout
    assert HEAVY & set(done.stderr.split()) == set()


def test_a_command_runs_with_the_collector_on(qa, install):
    install(
        "gc_plugin",
        "import gc\nfrom qarig.core.hooks import Command, hookimpl\n"
        "def show(): print(gc.isenabled())\n"
        "@hookimpl\ndef qa_commands(): return [Command('gc', 'Show.', 'gc_plugin:show')]",
    )
    assert qa("gc").text == "True\n"


def test_a_missing_package_gets_an_install_line_by_path(monkeypatch):
    monkeypatch.setattr(registry, "commands", dict)
    with pytest.raises(
        CannotRunError, match=r"pip install \./packages/core \./packages/kernel-testing"
    ):
        dispatch.load_command("kernel")


def test_a_broken_plugin_is_named_and_the_others_work(qa, install):
    install("bad_plugin", "raise RuntimeError('no')")
    done = qa("toy")
    assert (done.returncode, "'bad_plugin' is broken" in done.text) == (0, True)
    assert qa("doctor").returncode == 3


def test_flags_beat_variables_which_beat_the_file(qa, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "note.txt").write_text("beside the config")
    (tmp_path / "sub" / "c.toml").write_text(
        '\ufeffSeed = 5\r\n[Toy]\r\nColour = "red"\r\nfile = "note.txt"'
    )
    config = ("toy", "--config", "sub/c.toml", "--out", "out")
    assert "beside the config" in qa(*config).text
    assert "it is blue" in qa(*config, QA_TOY_COLOUR="blue").text
    assert qa(*config, "--colour", "pink", QA_TOY_COLOUR="green", QA_SEED="6").returncode == 1
    report = read_report("out")
    assert report.run.seed == 6
    again = qa(*shlex.split(report.failures[0].reproduce)[1:])
    assert (again.returncode, "it is pink" in again.text) == (1, True)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        (
            "qa.toml",
            '[toy]\n\ncolor = "red"',
            "qa.toml:3: toy.color: unknown key 'color'; did you mean 'colour'",
        ),
        ("pyproject.toml", "[tool.qa.kernal]", "did you mean 'kernel'"),
        ("qa.toml", 'shard = "3/2"', "qa.toml:1: shard"),
    ],
    ids=["key", "table", "value"],
)
def test_a_wrong_config_names_its_place(qa, tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    done = qa("all")
    assert (done.returncode, said in done.text) == (2, True), done.text


def test_all_runs_what_is_configured(qa, tmp_path):
    (tmp_path / "qa.toml").write_text('[toy]\ncolour = "red"\n[offload]\nbus = "memory"')
    assert qa("all", "--out", "out").returncode == 1
    assert {result.suite for result in read_report("out").results} == {"toy", "offload"}
    assert qa("all", "--only", "bus.*").returncode == 0


def test_ctrl_c_leaves_a_report_and_nothing_else(qa):
    command = [sys.executable, "-m", "qarig.cli", "toy", "--out", "out"]
    with Child(command, env=os.environ | {"QA_TOY_HANG": "1"}) as child:
        child.wait_ready_sync(lambda: "qarig-tmp" in child.output)
        folder = Path(child.output.split()[-1])
        os.kill(child.pid, signal.SIGINT)
        assert child.wait() == 3
    assert read_report("out").run.error == "the run was interrupted"
    assert not folder.exists()


def test_redact_keeps_every_line_and_cuts_nothing(qa):
    text = b"a\r\n\xff the-value\n\n" + b"x" * 50_000
    done = qa("redact", "--secret-env", "MINE", stdin=text, MINE="the-value")
    assert done.stdout == text.replace(b"the-value", b"[REDACTED]")
    assert qa("redact", stdin="password=abc\n".encode("utf-16")).stdout == b"password=[REDACTED]\n"
    assert qa("redact", "--secret-env", "NOT_SET_1").returncode == 2


def test_a_suite_without_trials_fails_the_self_test(qa):
    assert "UNPROVEN" in (done := qa("selftest", "toy")).text
    assert done.returncode != 0


def test_the_self_test_takes_every_glob_and_refuses_one_that_names_nothing(qa):
    globs = ("selftest", "offload", "--only", "*never merges", "--only")
    assert "caught 2/2 defects" in qa(*globs, "*to every taker").text
    assert qa(*globs, "no such trial").returncode == 2


def test_init_guesses_and_never_overwrites(qa, tmp_path):
    (tmp_path / "my app.py").write_text("import streamlit as st\nst.chat_input()")
    assert qa("init").returncode == 0
    written = (tmp_path / "qa.toml").read_text()
    assert "\nstart = \"streamlit run 'my app.py'" in written
    assert qa("init").returncode == 2
    assert (tmp_path / "qa.toml").read_text() == written
    uncommented = [
        line.removeprefix("# ") for line in written.splitlines() if "=" in line or "[" in line
    ]
    (tmp_path / "qa.toml").write_text(
        "\n".join(line for line in uncommented if "policy" not in line)
    )
    assert "ok  config in qa.toml" in qa("doctor").text


def test_shell_completion(qa):
    def complete(words):
        env = {"COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
        return qa(_QA_COMPLETE="complete_bash", **env).text.split()

    assert complete("qa conf") == ["conformance"]
    assert complete("qa toy --col") == ["--colour"]


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        (["conformance", ""], {}),
        (["conformance"], {"QA_CONFORMANCE_URL": ""}),
        (["kernel", "--attach", " "], {}),
        (["loop", "--start", ""], {}),
        (["offload", "--bus", ""], {}),
        (["plugins", "check", ""], {}),
        (["wire", "contract", "--store", ""], {}),
    ],
)
def test_an_empty_target_is_a_usage_error_and_leaves_no_old_report(qa, tmp_path, arguments, env):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.json").touch()
    done = qa(*arguments, "--out", "out", **env)
    assert (done.returncode, "is empty" in done.text) == (2, True)
    assert not (tmp_path / "out/report.json").exists()


def test_what_nothing_reads_is_named(qa, install, tmp_path):
    install("typo", "from qarig.core.hooks import hookimpl\n@hookimpl\ndef qa_check(suite): ...")
    (tmp_path / "pyproject.toml").write_text("[tool.qarig]\nstrict = true\n")
    done = qa("toy", QA_TOY_COLOR="red", QA_API_KEY="made-up")
    assert done.returncode == 0
    assert "QA_TOY_COLOR; did you mean 'QA_TOY_COLOUR'" in done.text
    assert "pyproject.toml:1: tool.qarig: this table is not read" in done.text
    assert "unknown hook 'qa_check'; did you mean 'qa_checks'" in done.text
    assert "QA_API_KEY" not in done.text


def test_the_terminal_shows_findings_then_the_verdict_and_passes_only_when_asked(qa):
    quiet, verbose = (qa("toy", "--colour", "red", *flag).text for flag in ([], ["-v"]))
    assert quiet.index("FAIL toy.colour") < quiet.index("failed: 1 pass, 1 fail; judged 2 of 2")
    assert ("toy.patience" in quiet, "toy.patience" in verbose) == (False, True)
    assert "<bool>" not in qa("toy", "--help").text


@pytest.mark.parametrize(("colour", "status"), [("green", 0), ("red", 1)])
def test_a_closed_pipe_does_not_change_the_status(qa, colour, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "qarig.cli", "toy", "--colour", colour]
    with os.fdopen(writer) as closed:
        assert (
            subprocess.run(command, stdout=closed, stderr=closed, timeout=60).returncode == status
        )


def test_explain(qa):
    text = " ".join(qa("explain", "calls.ended-early").text.split())
    assert all(part in text for part in ("What it does:", "Why it matters:", "The usual cure:"))
    assert "did you mean 'toy.colour'" in qa("explain", "toy.color").text


def test_the_workflows_commands_run_in_a_scratch_repo(qa, tmp_path):
    assert "no suite yet" in qa("init", "--ci", "github").text
    (tmp_path / "qa.toml").write_text('[toy]\ncolour = "red"\n')
    assert qa("init", "--ci", "github", "--source", "./vendor/qarig").returncode == 0
    job = yaml.safe_load((tmp_path / ".github/workflows/qa.yml").read_text())["jobs"]["qa"]
    steps = {step.get("name"): step.get("run") for step in job["steps"]}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (suite,) = job["strategy"]["matrix"]["suite"]
    env = os.environ | {"PATH": path, "SUITE": suite, "GITHUB_STEP_SUMMARY": "summary.md"}

    def step(name):
        return subprocess.run(["bash", "-ec", steps[name]], env=env, capture_output=True).returncode

    names = ("Install your project", "Run the suite", "Write the summary")
    assert [step(name) for name in names] == [0, 1, 0]
    assert "toy.colour" in (tmp_path / "summary.md").read_text()
    qa("report", "baseline", "qa-report", "--out", "qa-baselines/toy.json")
    assert step("Run the suite") == 0


def test_all_runs_built_in_targets_side_by_side(qa):
    done = qa(
        "all", "--suite", "toy", "--suite", "offload", "--only", "toy,basics.stop", "--out", "o"
    )
    assert (done.returncode, read_report("o").counts) == (0, {"pass": 3}), done.text


SUITES = ["agent", "conformance", "kernel", "loop", "offload", "plugins", "wire"]


@pytest.mark.parametrize("name", SUITES)
def test_every_check_is_explained_and_no_explanation_is_left_over(name):
    suite = registry.load_suite(name)
    checks = suite.catalog()
    assert [c.id for c in checks if set(explanation(suite, c)) != {"does", "cure"}] == []
    file = files(type(suite).__module__.rpartition(".")[0]) / "explanations.toml"
    globs = " ".join(tomllib.loads(file.read_text())).split()
    assert [glob for glob in globs if not fnmatch.filter(map(plain_id, checks), glob)] == []
