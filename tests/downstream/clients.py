"""Claude Code and Codex CLI on a fake model, with a scratch HOME, a made-up key and no telemetry.

They are the ones that the nox session installed in `CLIENTS_BIN`, and never the user's own.
"""

import os
import shutil
import subprocess
from pathlib import Path

_CLAUDE_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)
_CODEX_CONFIG = """\
model_provider = "fake"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[features]
plugins = false
apps = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
in_app_updates = false
unbounded_connection_retries = false

[model_providers.fake]
name = "fake"
base_url = "{url}/v1"
env_key = "FAKE_KEY"
wire_api = "responses"
"""


def _run(name, home, arguments, env):
    (work := home / "work").mkdir(parents=True, exist_ok=True)
    path = os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath])
    done = subprocess.run(
        [Path(os.environ["CLIENTS_BIN"], name), *arguments],
        cwd=work,
        env={"HOME": str(home), "PATH": path, "DO_NOT_TRACK": "1", **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def claude(fake, home, *arguments):
    """Runs in `home/work`, and returns what it printed."""
    env = {"ANTHROPIC_BASE_URL": fake.url, "ANTHROPIC_API_KEY": fake.key}
    return _run("claude", home, arguments, env | dict.fromkeys(_CLAUDE_QUIET, "1"))


def codex(fake, home, *arguments):
    """`codex exec` in `home/work`. Returns what it printed."""
    (home / ".codex").mkdir(parents=True, exist_ok=True)
    (home / ".codex/config.toml").write_text(_CODEX_CONFIG.format(url=fake.url))
    return _run(
        "codex", home, ["exec", "--skip-git-repo-check", *arguments], {"FAKE_KEY": fake.key}
    )
