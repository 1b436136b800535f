import pytest

from qarig.core import UsageError
from qarig.plugin_platform import discover, run_gate


@pytest.fixture
def gate(package, root, tmp_path):
    def run(platform="", plugin=""):
        (package("price-list", legacyAliases=["priceList"]) / "extra.py").write_text(f"\n{plugin}")
        package("weather")
        (tmp_path / "bot").mkdir(exist_ok=True)
        (tmp_path / "bot" / "core.py").write_text(f"\n{platform}")
        options = {"platform": [tmp_path / "bot"], "forbid": ["Legacy*"], "public": ["bot.sdk"]}
        return {(b.line, b.kind) for b in run_gate(discover(root).descriptors, **options)}

    return run


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("import weather.main", "imports-plugin"),
        ("from plugins import price_list", "imports-plugin"),
        ("from ..plugins.weather import main", "imports-plugin"),
        ("importlib.import_module('plugins.weather')", "imports-plugin"),
        ("ROUTES = {'weather': 1}", "names-plugin"),
        ("call('price' + '-list')", "names-plugin"),
        ("open(f'{root}/weather/main.py')", "names-plugin"),
        ("run('for the weather, call weather.echo')", "names-plugin"),
        ("class WeatherAdapter: ...", "names-plugin"),
        ("if key in ('priceList',): ...", "branches-on-plugin"),
        ("if key.startswith('weather.'): ...", "branches-on-plugin"),
        ("x.LegacyBridge()", "forbidden-symbol"),
        ("def broken(", "unreadable"),
        ("'''Such as weather.''' # weather", None),
        ("log('fine weather today', 'weathered', key == other)", None),
    ],
)
def test_platform_code(gate, code, kind):
    assert gate(platform=code) == ({(2, kind)} if kind else set())


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("from weather import main", "imports-sibling"),
        ("from ..weather.main import Plugin", "imports-sibling"),
        ("sys.path.append(root / 'weather')", "imports-sibling"),
        ("from bot.core import x", "imports-internals"),
        ("from qarig.plugin_platform import Worker", "imports-internals"),
        ("from bot.sdk import x; from . import main; import main, json", None),
        ("from qarig.plugin_platform.sdk import HostError", None),
    ],
)
def test_plugin_code(gate, code, kind):
    assert gate(plugin=code) == ({(2, kind)} if kind else set())


@pytest.mark.parametrize("part", ["core", "core/router.py"])
def test_a_platform_inside_a_package_is_known_by_its_dotted_name(package, root, tmp_path, part):
    (tmp_path / "bot/core").mkdir(parents=True)
    for name in ("__init__.py", "core/__init__.py", "core/router.py"):
        (tmp_path / "bot" / name).touch()
    (package() / "extra.py").write_text("from bot.core.router import x\nimport bot.corers")
    found = run_gate(discover(root).descriptors, platform=[tmp_path / "bot" / part])
    assert [(breach.line, breach.kind) for breach in found] == [(1, "imports-internals")]


def test_a_platform_without_code_is_no_pass(root):
    with pytest.raises(UsageError, match="no Python file"):
        run_gate([], platform=[root])
