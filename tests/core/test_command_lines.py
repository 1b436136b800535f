"""The lines in a finding are run here as a user would paste them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from toy_suite import Toy

from qarig.core import Finding, Sanitizer, evidence, excerpt
from qarig.core.reports.text import printable
from qarig.core.running.command_lines import command_line

KEY = "Zq7madeUpKey/Wx9+Lm3Pv8Rt2Nc6Hy4Bd0Fs5Jk1Ga"


def paste(line, **env):
    done = subprocess.run(
        ["bash", "-c", line], env=os.environ | env, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "word",
    [
        "api-key: $MINE",
        f"api-key: {KEY}",
        f"authorization: Bearer {KEY}",
        f"K={KEY} a 'b'",
        "",
        "é",
    ],
)
def test_a_word_comes_back_whole_and_the_line_holds_no_secret(monkeypatch, word):
    monkeypatch.setenv("MINE", KEY)
    line = command_line(["printf", "%s|", word, "--only", "a.b"], Sanitizer(secrets=[KEY]))
    assert KEY not in line
    assert paste(line) == f"{word}|--only|a.b|"


def test_a_secret_in_no_variable_is_asked_for(monkeypatch):
    monkeypatch.setenv("PART", KEY[5:15])
    line = command_line(["echo", f"api-key: {KEY}"], Sanitizer(secrets=[KEY]))
    assert line == "echo 'api-key: '\"$QA_SECRET\""


def test_a_private_path_still_works_after_cd(tmp_path, monkeypatch):
    (tmp_path / "project/app").mkdir(parents=True)
    (tmp_path / "hello.py").write_text("print('hello')")
    monkeypatch.chdir(tmp_path / "project")
    start = f"cd app && {sys.executable} {tmp_path}/hello.py"
    line = command_line(["sh", "-c", start], Sanitizer())
    assert str(tmp_path) not in line
    assert paste(line) == "hello\n"


@pytest.mark.parametrize("text", ["it's $HOME\n`é`", "long " * 2000])
async def test_curl_sends_the_same_request(run, fake_model, monkeypatch, text):
    monkeypatch.setenv("QA_API_KEY", KEY)
    body = {"model": "m", "messages": [{"role": "user", "content": text}]}
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
    request = evidence.request("POST", f"{fake_model.url}/v1/chat/completions", headers, body)
    report = await run(Toy(a=Finding("bad", **request)))
    curl = json.loads((report.folder / "report.json").read_text())["results"][0]["curl"]
    assert '"Bearer $QA_API_KEY"' in curl
    assert paste(curl).startswith("HTTP/1.1 200")
    assert json.loads(fake_model.journal[-1].body) == body
    assert not any(KEY in f.read_text() for f in Path(report.folder).rglob("*.*"))


@pytest.mark.parametrize("end", [False, True])
def test_no_cut_leaves_a_part_of_a_key(end):
    with Sanitizer(secrets=[KEY]).activate():
        for offset in range(120):
            short = excerpt(f"{'x' * offset} {KEY} {'y' * (120 - offset)}", 60, end=end)
            assert len(short) <= 60
            assert not any(KEY[i : i + 4] in short for i in range(len(KEY) - 3))


@pytest.mark.parametrize(
    "text",
    ["::error::x", "a\n \t::add-mask::x", "a ##[error]x", "##vso[task.complete]", "\r::error::"],
)
def test_text_never_becomes_a_ci_command(text):
    shown = printable(text)
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    assert "##" not in shown
    assert printable(shown) == shown
