"""The file that a recording is saved in, rule by rule."""

import json
from pathlib import Path
from typing import Any

from qarig.core import UsageError, read_document
from qarig.core.files import replace_text
from qarig.model_fake.options import Rules


class RecordingFile:
    """A new file is marked for strict replay. One that has rules already keeps its meaning."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".json":
            raise UsageError(f"a recording is JSON, so {path} must end in .json")
        earlier = read_document(path).parse(Rules) if path.exists() else Rules()
        self._path = path
        self._data = earlier.model_dump(mode="json", by_alias=True, exclude_unset=True)
        if not (earlier.rules or earlier.scripts):
            self._data |= {"schema": "qarig.rules/2", "recording": True, "rules": []}
        self._save()

    def add(self, when: dict[str, Any], reply: dict[str, Any]) -> None:
        # The same request again gets the next reply, and the last one from then on.
        for rule in self._data.setdefault("rules", []):
            if rule.get("when") == when:
                rule["times"] = 1
        self._data["rules"].append({"when": when, "reply": reply})
        self._data["schema"] = "qarig.rules/2"
        self._save()

    def _save(self) -> None:
        try:
            replace_text(self._path, json.dumps(self._data, indent=1, ensure_ascii=False) + "\n")
        except OSError as error:
            raise UsageError(f"cannot write {self._path}: {error.strerror}") from None
