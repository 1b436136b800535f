import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from qarig.core import (
    GuardError,
    Policy,
    Section,
    UsageError,
    check_app_url,
    check_model_url,
    guard_sockets,
    path_inside,
)
from qarig.core.reports.folders import new_run_folder, new_run_id

pytest_plugins = ["pytester"]

TUTOR_POLICY = {
    "schemaVersion": "1",
    "allowedHosts": ["127.0.0.1"],
    "allowedSchemes": ["HTTP"],
    "allowedControlledApiErrors": [
        {"method": "post", "path": "/api/{id}/go", "statuses": [409], "codes": ["LOCKED"]}
    ],
    "allowedRequestFailures": [{"method": "GET", "path": "/e/{id}", "failures": ["net::X"]}],
    "forbiddenReportTerms": ["answer key"],
    "maxEvidenceItems": 3,
    "maxRepairIterations": 2,
}


class Loop(Section):
    max_repair_iterations: int


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_as_people_save_it(tmp_path, encoding):
    (file := tmp_path / "policy.JSON").write_text(
        "\n" + json.dumps(TUTOR_POLICY, indent=2), encoding, newline="\r\n"
    )
    policy = Policy.load(file)
    assert policy.section("loop", Loop).max_repair_iterations == 2
    assert policy.expects_api_error("POST", "http://h/api/7/go?x=1", 409, "LOCKED")
    assert not policy.expects_api_error("POST", "/api/7/8/go", 409, "LOCKED")
    assert not policy.expects_api_error("POST", "/api/7/go", 409, "OTHER")
    assert policy.expects_request_failure("GET", "/e/1", "net::X")
    assert policy.sanitizer().value(["the Answer Key", 2, 3, 4])[::2] == [
        "the [REDACTED]",
        "[cut 2 items]",
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.toml", '\nallowed_host = ["a"]', r"p.toml:2: .*did you mean 'allowed_hosts'"),
        ("p.toml", "schema_version = 2", r"p.toml:1: schema_version"),
        ("p.toml", 'allowed_hosts = ["http://a:1"]', "leave out the scheme"),
        (
            "p.json",
            '{"allowedControlledApiErrors": [\n{"method": "*", "path": "/",\n"statuses": ["x"]}]}',
            r"p.json:3: ",
        ),
        ("p.json", '{"a": 1,\n"b"}', r"p.json:2: not valid JSON"),
        ("p.json", '{"loop": {}, "loop": {}}', "set twice"),
        ("p.json", "[" * 5000 + "]" * 5000, "nested deeper"),
        ("p.json", "[]", "p.json:1: "),
        ("p.toml", " \n", "is empty"),
    ],
    ids=range(9),
)
def test_a_bad_policy_names_the_place(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=cause):
        Policy.load(tmp_path / name)


@pytest.mark.parametrize(
    "url",
    ["http://127.0.0.2:80", "https://LOCALHOST:1/a", "http://[::1]:8", "http://a.localhost:8"],
)
def test_loopback_apps_are_allowed(url):
    assert check_app_url(url) == url


@pytest.mark.parametrize(
    "url",
    [
        "http://127.0.0.1",
        "http://example.test:80",
        "http://127.0.0.1.example.test:80",
        "http://a:b@127.0.0.1:80",
        "http://127.0.0.1:80/?a",
        "http://127.0.0.1:80/#a",
        "http://127.0.0.1:80\\@example.test",
        "http://127.0.0.1:99999",
        "file:///etc/hosts",
        "127.0.0.1:80",
    ],
)
def test_other_app_urls_are_refused(url):
    with pytest.raises(GuardError):
        check_app_url(url)


def test_a_policy_widens_and_narrows():
    policy = Policy(allowed_hosts=["*.example.test"], allowed_schemes=["https"])
    assert check_app_url("https://app.example.test", policy)
    assert check_model_url("https://anywhere.test/v1")
    for url in ("http://app.example.test", "https://badexample.test", "https://127.0.0.1:1"):
        with pytest.raises(GuardError):
            check_app_url(url, policy)


def test_a_path_stays_inside_after_links(tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to(tmp_path)
    assert path_inside(root, "a/../b") == root / "b"
    for path in ("../x", "link/x", "/etc/hosts", "a\0"):
        with pytest.raises(GuardError):
            path_inside(root, path)


def test_runs_in_one_second_never_share_a_folder(tmp_path):
    assert re.fullmatch(r"\d{8}T\d{6}Z", run_id := new_run_id())
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda _: new_run_folder(tmp_path, run_id), range(20)))) == 20


def test_the_socket_guard_stops_any_library():
    with (
        socket.create_server(("127.0.0.1", 0)) as allowed,
        socket.create_server(("127.0.0.2", 0)) as forbidden,
    ):
        with guard_sockets(Policy(allowed_hosts=["127.0.0.1"])) as refused, socket.socket() as raw:
            socket.create_connection(allowed.getsockname()).close()
            with pytest.raises(GuardError):
                raw.connect_ex(forbidden.getsockname())
            with pytest.raises(GuardError):
                httpx.get("http://{}:{}".format(*forbidden.getsockname()), trust_env=False)
        assert len(refused) == 2
        forbidden.setblocking(False)
        with pytest.raises(BlockingIOError):
            forbidden.accept()
        socket.create_connection(forbidden.getsockname()).close()


def test_the_pytest_guard_is_opt_in(pytester):
    pytester.makefile(".toml", policy='allowed_hosts = ["127.0.0.1"]')
    pytester.makepyfile("""
        import socket

        def test_other_loopback_server():
            with socket.create_server(("127.0.0.2", 0)) as server:
                socket.create_connection(server.getsockname()).close()
    """)
    quiet = ("-p", "no:asyncio")
    pytester.runpytest_subprocess(*quiet).assert_outcomes(passed=1)
    pytester.runpytest_subprocess(*quiet, "--qa-guard", "--qa-policy=policy.toml").assert_outcomes(
        failed=1
    )
