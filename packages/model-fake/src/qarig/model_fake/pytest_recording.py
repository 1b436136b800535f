"""One recording for each test, with the record modes of VCR."""

import re
from collections.abc import Mapping
from pathlib import Path

import pytest

from qarig.model_fake.control import FakeModel

_KEY_VARIABLES = {
    "messages": ("ANTHROPIC_API_KEY",),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "chat": ("OPENAI_API_KEY",),
    "responses": ("OPENAI_API_KEY",),
}


def recording_of(item: pytest.Item) -> Path:
    """`recordings/MODULE/TEST.json`, beside the test's file."""
    name = re.sub(r"[^\w.\[\]-]", "_", item.nodeid.partition("::")[2].replace("::", "."))
    return item.path.parent / "recordings" / item.path.stem / f"{name}.json"


def use_recording(
    fake: FakeModel, item: pytest.Item, marker: pytest.Mark, real: Mapping[str, str]
) -> None:
    """Replay the test's recording or make it. `real` has the user's own variables."""
    if len(marker.args) != 1 or set(marker.kwargs) - {"key_env"}:
        pytest.fail("write @pytest.mark.qa_record(URL), with key_env=NAME at most", pytrace=False)
    file, mode = recording_of(item), item.config.getoption("qa_record")
    if mode == "all":
        file.unlink(missing_ok=True)
    if exists := file.exists():
        fake.load(file)
    elif mode == "none":
        pytest.fail(f"{file} does not exist; record it with --qa-record=once", pytrace=False)
    if not exists or mode == "new_episodes":
        named = [marker.kwargs["key_env"]] if marker.kwargs else []
        keys = {
            dialect: key
            for dialect, usual in _KEY_VARIABLES.items()
            if (key := next(filter(None, map(real.get, named or usual)), None))
        }
        file.parent.mkdir(parents=True, exist_ok=True)
        fake._record(marker.args[0], file, keys=keys, only_new=exists)
