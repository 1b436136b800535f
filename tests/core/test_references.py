import sys

import pytest

from qarig.core import CannotRunError, UsageError
from qarig.core.references import load


@pytest.fixture(autouse=True)
def own_search_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("name", ["code.py", "json.py", "same_name_twice.py", "my.driver.py"])
def test_a_file_is_loaded_and_not_another_module_of_its_name(tmp_path, name):
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text(f"where = [{folder!r}]")
    assert load(f"{tmp_path / 'one' / name}:where") == ["one"]
    assert load(f"{tmp_path / 'two' / name}:where") == ["two"]
    assert load(f"{tmp_path / 'two' / name}:where") is load(f"{tmp_path / 'two' / name}:where")


def test_a_wrong_reference_is_bad_usage_and_a_broken_module_cannot_run(tmp_path):
    (tmp_path / "broken_target.py").write_text("import not_installed_here")
    for reference in ("json", "json:lods", "not_installed_here:x", f"{tmp_path}/none.py:x"):
        with pytest.raises(UsageError):
            load(reference)
    with pytest.raises(CannotRunError, match="not_installed_here"):
        load(f"{tmp_path}/broken_target.py:x")
